"""The check types. Each class holds a check's settings and builds the function that scores a reply."""
