// The debug C++ runtime lays out strings and containers in another way, so LibTorch would misread them and crash.
#if defined(_DEBUG) && defined(STOKER_LIBTORCH_IS_FOR_RELEASE)
#error "This LibTorch is for Release builds. Build with --config Release or RelWithDebInfo, or use its debug archive."
#endif
