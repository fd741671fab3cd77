"""The argument struct of eigh.cu."""

from gpulinalg._backends.cuda.kernels.jit.parameters import INT, POINTER, STACK, Struct

EIGH = Struct(a=STACK, values=POINTER, words=POINTER, words_each=INT, n=INT, wants_vectors=INT)

PARAMETERS = {"eigh.cu": EIGH}
