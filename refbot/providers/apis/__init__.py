"""The model APIs: how each one writes a request and reads a response."""
