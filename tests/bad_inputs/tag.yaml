x: !!python/object/apply:os.getcwd []
