"""What the figures share."""

from matplotlib.axes import Axes

_NARROWEST = 0.3  # the share of its width that an axes keeps, however wide its key


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt  # slow to import, and needless when the caller has axes

    return plt.figure(layout="constrained").add_subplot()


def make_room(ax: Axes, inches: float, may_widen: bool) -> None:
    """Free `inches` to the right of `ax`: in a wider figure if it is ours, or else from `ax`."""
    figure = ax.figure.canvas.figure
    if may_widen:
        figure.set_figwidth(figure.get_figwidth() + inches)
    elif figure.get_layout_engine() is None:  # an engine would do this itself
        box = ax.get_position(original=True)
        share = max(1 - inches * figure.dpi / ax.bbox.width, _NARROWEST)
        ax.set_position((box.x0, box.y0, share * box.width, box.height))
        ax.set_in_layout(True)  # set_position opts out of a later tight_layout
