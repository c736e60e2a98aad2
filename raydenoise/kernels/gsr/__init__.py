"""The group-sparse residual denoiser: finding similar patches, and shrinking their groups."""

from raydenoise.kernels.gsr import matching, patches, shrinking

__all__ = ["matching", "patches", "shrinking"]
