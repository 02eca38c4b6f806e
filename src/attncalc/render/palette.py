"""The colours of a heat map. A cell sets both its own, so it reads on any background."""

_STOPS = ((247, 251, 255), (158, 202, 225), (66, 146, 198), (8, 48, 107))


def heat_colours(heat: float) -> tuple[str, str]:
    """Background and text, as #rrggbb, with a contrast of at least 4.5 to 1."""
    position = min(max(heat, 0.0), 1.0) * (len(_STOPS) - 1)
    index = min(int(position), len(_STOPS) - 2)
    low, high = _STOPS[index : index + 2]
    colour = [round(a + (b - a) * (position - index)) for a, b in zip(low, high, strict=True)]
    red, green, blue = (((channel / 255 + 0.055) / 1.055) ** 2.4 for channel in colour)
    luminance = 0.2126 * red + 0.7152 * green + 0.0722 * blue
    return "#{:02x}{:02x}{:02x}".format(*colour), "#000000" if luminance > 0.179 else "#ffffff"
