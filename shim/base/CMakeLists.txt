cugate_folder(base)
