from memr3.cli import main

main()
