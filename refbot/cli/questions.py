"""Asks the user questions at a terminal."""

import os
import sys

import click


class TerminalQuestions:
    def choose(self, question: str, options: list[str]) -> int:
        """Show a numbered list, and return the index of the option that the user picks."""
        click.echo("\n".join([question, *(f"  {number}. {option}" for number, option in enumerate(options, 1))]))
        return int(click.prompt("Number", default=1, type=click.IntRange(1, len(options)))) - 1

    def ask(self, question: str) -> str:
        """Return the user's answer, which may be empty."""
        return str(click.prompt(question, default="", show_default=False)).strip()


def terminal_questions() -> TerminalQuestions | None:
    """Return a way to ask the user, or None if refbot runs in a pipe or in CI."""
    return TerminalQuestions() if sys.stdin.isatty() and sys.stdout.isatty() and not os.environ.get("CI") else None
