cugate_folder(text cugate_base)
