#include "deployrt/ops/native.h"

// Raise this, here and in native.py, with any change to an exported function or its structs.
constexpr int kInterfaceVersion = 5;

DEPLOYRT_API int deployrt_interface_version() { return kInterfaceVersion; }
