from voice_tutor.cli import main

main()
