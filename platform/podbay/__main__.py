from podbay.cli.main import main

main()
