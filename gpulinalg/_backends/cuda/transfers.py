"""Copies between the host and a GPU."""

from gpulinalg._backends.cuda.driver import check, cu
from gpulinalg._backends.cuda.streams import CudaQueue
from gpulinalg._backends.protocol import Rows


def transfer(queue: CudaQueue, device: int, host: int, rows: Rows, *, to_device: bool) -> None:
    if rows.number == 1 and to_device:
        check(cu.cuMemcpyHtoDAsync, device, host, rows.nbytes, queue.stream)
    elif rows.number == 1:
        check(cu.cuMemcpyDtoHAsync, host, device, rows.nbytes, queue.stream)
    else:
        pitched = cu.CUDA_MEMCPY2D()
        on_host, on_device = (
            cu.CUmemorytype.CU_MEMORYTYPE_HOST,
            cu.CUmemorytype.CU_MEMORYTYPE_DEVICE,
        )
        if to_device:
            pitched.srcMemoryType, pitched.dstMemoryType = on_host, on_device
            pitched.srcHost, pitched.dstDevice = host, device
            pitched.srcPitch, pitched.dstPitch = rows.host_pitch, rows.device_pitch
        else:
            pitched.srcMemoryType, pitched.dstMemoryType = on_device, on_host
            pitched.srcDevice, pitched.dstHost = device, host
            pitched.srcPitch, pitched.dstPitch = rows.device_pitch, rows.host_pitch
        pitched.WidthInBytes, pitched.Height = rows.nbytes, rows.number
        check(cu.cuMemcpy2DAsync, pitched, queue.stream)
    # An upload waits too: the driver would read a pinned source after the call has returned.
    check(cu.cuStreamSynchronize, queue.stream)
