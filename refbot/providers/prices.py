"""What a reply cost, by the price list that ships with genai-prices. It is never updated over the network."""

from functools import lru_cache

from refbot.core.records.replies import Usage


@lru_cache(maxsize=4096)
def listed_cost(model: str, usage: Usage, url: str, maker: str) -> float | None:
    """By the host's own prices if the list knows the host, and otherwise by the maker's."""
    import genai_prices

    counts = genai_prices.Usage(input_tokens=usage.input, output_tokens=usage.output, cache_read_tokens=usage.cached)
    try:
        return float(genai_prices.calc_price(counts, model, provider_api_url=url).total_price)
    except (LookupError, ValueError):
        pass
    try:
        return float(genai_prices.calc_price(counts, model, provider_id=maker).total_price)
    except (LookupError, ValueError):
        return None
