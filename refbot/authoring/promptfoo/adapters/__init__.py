"""Programs that the import copies beside a suite. They never run inside refbot."""
