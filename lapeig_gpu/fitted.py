"""The classes that pickles of stored format 1 name. `storage.py` migrates their fields."""


class FittedPoints:
    pass


class FittedMatrix:
    pass
