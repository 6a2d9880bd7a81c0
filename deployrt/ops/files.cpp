// Reads a photo's file in one call. Python would hand over the GIL at each of four system calls,
// which takes longer than they do when a dozen threads wait for it.

#include <cstddef>

#include "deployrt/ops/native.h"

#ifdef _WIN32
DEPLOYRT_API size_t deployrt_read_file(const char*, char*, size_t) { return 0; }
#else
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// Returns its size, or 0 for anything but a regular file that fits and could be read whole.
DEPLOYRT_API size_t deployrt_read_file(const char* path, char* buffer, size_t room) {
  struct stat status;
  if (stat(path, &status) || !S_ISREG(status.st_mode) || size_t(status.st_size) >= room) return 0;
  const int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return 0;
  const ssize_t size = read(file, buffer, room);
  close(file);
  return size == status.st_size ? size : 0;
}
#endif
