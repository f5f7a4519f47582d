"""`refbot ci`: the GitHub Action. Start reading at `main.py`."""
