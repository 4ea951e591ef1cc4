cugate_folder(passwd)
