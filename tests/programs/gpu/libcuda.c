/* A stand-in for the CUDA driver, with two devices, of which the program has used the second. */
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active) {
    const int invalid_device = 101;
    *is_active = device == 1;
    return device < 2 ? 0 : invalid_device;
}
