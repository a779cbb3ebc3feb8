from shardlens.cli import main

main()
