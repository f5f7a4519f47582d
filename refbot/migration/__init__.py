"""Moving from a model that retires to its successor."""
