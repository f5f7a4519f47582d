"""Prices replies from the list that ships with genai-prices. The list is never updated over the network."""

from functools import lru_cache

from refbot.core.records.replies import Usage


@lru_cache(maxsize=4096)
def listed_cost(model: str, usage: Usage, url: str, vendor: str) -> float | None:
    """Return the cost of `usage` in US dollars, or None if the model is not in the price list.

    The prices of the host at `url` are used if the list has them, and otherwise those of the model's vendor.
    """
    import genai_prices

    counts = genai_prices.Usage(input_tokens=usage.input, output_tokens=usage.output, cache_read_tokens=usage.cached)
    try:
        return float(genai_prices.calc_price(counts, model, provider_api_url=url).total_price)
    except (LookupError, ValueError):
        pass
    try:
        return float(genai_prices.calc_price(counts, model, provider_id=vendor).total_price)
    except (LookupError, ValueError):
        return None
