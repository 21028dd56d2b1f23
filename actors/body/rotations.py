"""Arithmetic on vectors and on unit quaternions `(w, x, y, z)`, both held as plain tuples."""

from math import atan2, cos, hypot, sin

from protocols.base_models import Quaternion, Vector

IDENTITY: Quaternion = (1.0, 0.0, 0.0, 0.0)
UP: Vector = (0.0, 0.0, 1.0)


def add(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


def subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


def about(axis: Vector, angle: float) -> Quaternion:
    """The rotation by `angle` about a unit axis."""
    s = sin(angle / 2)
    return cos(angle / 2), axis[0] * s, axis[1] * s, axis[2] * s


def multiply(a: Quaternion, b: Quaternion) -> Quaternion:
    """The rotation `b`, then `a`."""
    aw, ax, ay, az = a
    bw, bx, by, bz = b
    return (
        aw * bw - ax * bx - ay * by - az * bz,
        aw * bx + ax * bw + ay * bz - az * by,
        aw * by - ax * bz + ay * bw + az * bx,
        aw * bz + ax * by - ay * bx + az * bw,
    )


def inverse(q: Quaternion) -> Quaternion:
    return q[0], -q[1], -q[2], -q[3]


def rotate(q: Quaternion, v: Vector) -> Vector:
    w, x, y, z = q
    vx, vy, vz = v
    tx, ty, tz = 2 * (y * vz - z * vy), 2 * (z * vx - x * vz), 2 * (x * vy - y * vx)
    return (
        vx + w * tx + y * tz - z * ty,
        vy + w * ty + z * tx - x * tz,
        vz + w * tz + x * ty - y * tx,
    )


def yaw_of(q: Quaternion) -> float:
    """The heading of a body's +x axis, anticlockwise from the world's +x axis."""
    w, x, y, z = q
    return atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))


def gravity_in(q: Quaternion) -> Vector:
    """The unit vector that points down, in the frame of a body with this orientation."""
    return rotate(inverse(q), (0.0, 0.0, -1.0))


def tilted(roll: float, pitch: float) -> Quaternion:
    """The rotation by `roll` about x, and then by `pitch` about y."""
    return multiply(about((0.0, 1.0, 0.0), pitch), about((1.0, 0.0, 0.0), roll))


def roll_and_pitch(gravity: Vector) -> tuple[float, float]:
    """The inverse of `gravity_in(tilted(roll, pitch))`."""
    x, y, z = gravity
    return atan2(-y, -z), atan2(x, hypot(y, z))
