#!/usr/bin/env python3
"""Prints the seconds that it takes to load Vulkan and open its first device, with one queue and no features."""

import ctypes
import struct
import time

INSTANCE_CREATE_INFO, DEVICE_QUEUE_CREATE_INFO, DEVICE_CREATE_INFO = 1, 2, 3


def packed(layout: str, *fields: int) -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(struct.pack(layout, *fields))


def check(result: int) -> None:
    if result < 0:
        raise SystemExit(f"Vulkan's error {result}")


def main() -> None:
    instance, adapter, device = (ctypes.c_void_p() for _ in range(3))
    priority = ctypes.c_float(1)
    wanted = packed("IPIPIPIP", INSTANCE_CREATE_INFO, *[0] * 7)
    queue = packed("IPIIIP", DEVICE_QUEUE_CREATE_INFO, 0, 0, 0, 1, ctypes.addressof(priority))
    plain = packed("IPIIPIPIPP", DEVICE_CREATE_INFO, 0, 0, 1, ctypes.addressof(queue), *[0] * 5)
    started = time.perf_counter()
    vulkan = ctypes.CDLL("libvulkan.so.1")
    check(vulkan.vkCreateInstance(wanted, None, ctypes.byref(instance)))
    check(vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(ctypes.c_uint32(1)), ctypes.byref(adapter)))
    check(vulkan.vkCreateDevice(adapter, plain, None, ctypes.byref(device)))
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main()
