"""What some work asks of the emulated GPU."""


def counted(emulator, work, *arguments, **options):
    counts = emulator.count()
    work(*arguments, **options)
    emulator.count()
    return counts


def per_byte(emulator, work, X):
    """The bytes moved for each further byte of X, which leaves out the fixed costs."""
    half, whole = (counted(emulator, work, rows) for rows in (X[: len(X) // 2], X))
    names = "read", "written", "uploaded", "downloaded"
    return [(getattr(whole, name) - getattr(half, name)) / (X.nbytes / 2) for name in names]
