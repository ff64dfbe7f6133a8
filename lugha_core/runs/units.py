"""Human-readable quantities."""


def format_duration(seconds: float) -> str:
    return _format_quantity(seconds, {" days": 86_400, " h": 3_600, " min": 60, " s": 1})


def format_bytes(byte_count: float) -> str:
    return _format_quantity(byte_count, {" TB": 1e12, " GB": 1e9, " MB": 1e6, " kB": 1e3, " B": 1})


def format_count(count: float) -> str:
    return _format_quantity(count, {"B": 1e9, "M": 1e6, "k": 1e3, "": 1})


def _format_quantity(value: float, scales: dict[str, float]) -> str:
    suffix = next((suffix for suffix, scale in scales.items() if value >= scale), list(scales)[-1])
    scaled = value / scales[suffix]
    return f"{scaled:,.{1 if scaled < 100 and scales[suffix] > 1 else 0}f}{suffix}"


def pluralize(count: float, noun: str) -> str:
    """`count` followed by `noun`, which must have a regular plural."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
