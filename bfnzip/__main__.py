from bfnzip.cli import main

main()
