from attncalc.cli import main

main()
