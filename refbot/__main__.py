from refbot.cli.main import entry

entry()
