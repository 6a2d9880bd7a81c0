// Marks the functions that native.py may call. None of them lets an exception out.
#pragma once

#ifdef _WIN32
#define DEPLOYRT_API extern "C" __declspec(dllexport)
#else
#define DEPLOYRT_API extern "C" __attribute__((visibility("default")))
#endif
