format: 2
unheard_of: 1
