cugate_folder(board cugate_base)
