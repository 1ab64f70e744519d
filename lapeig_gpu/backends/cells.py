"""The constants of `kernels/cells.cu` and its twins. Lengths, and sines of elevations, are squared.

A plane's tilt is the weighted mean of its neighbours' elevations. Its breadth is 0 where they lie on one
line, and 1 where they lie evenly round the point.
"""

PLANE_STEPS = 4
CENTRING = 0.9  # about the neighbours' mean, a plane lies across a crease and not along one face
ROBUSTNESS = 20.0  # a neighbour at 13° counts half
# A neighbour is on another sheet if it is steep for so flat a patch: from 18° on a plane, to 60°.
STEEP_LEAST, STEEP_SLOPE, STEEP_MOST = 0.1, 20.0, 0.75
LOW = (
    0.02  # of the reach; a neighbour no higher is on this sheet, and one no farther says little of the plane
)
BENDING = 0.5  # of the height, added to a chord. An arc needs 1/3, and a crease up to 1
CORNER_LIMIT = 0.64  # of the reach
MOST_WEIGHT = 1e3  # already ties two points together
FAR = 1e30

# No point beyond the reach could cut a CLOSED cell. An OPEN one lacks a corner.
CLOSED, UNSURE, OPEN = range(3)
