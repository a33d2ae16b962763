"""Kaldi's nnet3 descriptor language, for splicing, subsampling and combining frames."""

from .descriptor import Descriptor
from .parser import DescriptorError

__all__ = ["Descriptor", "DescriptorError"]
