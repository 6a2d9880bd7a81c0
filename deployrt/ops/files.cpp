// Reads or writes a photo's file in one call. Python would hand over the GIL at each system call,
// which takes longer than they do when a dozen threads wait for it. Each returns 0 for any fault,
// and Python then does the same in its own way, which names the cause.

#include <cstddef>

#include "deployrt/ops/native.h"

#ifdef _WIN32
DEPLOYRT_API size_t deployrt_read_file(const char*, char*, size_t) { return 0; }
DEPLOYRT_API size_t deployrt_write_file(const char*, const char*, size_t) { return 0; }
DEPLOYRT_API size_t deployrt_rename_file(const char*, const char*) { return 0; }
#else
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

// Returns its size, if it is a regular file that fits.
DEPLOYRT_API size_t deployrt_read_file(const char* path, char* buffer, size_t room) {
  struct stat status;
  if (stat(path, &status) || !S_ISREG(status.st_mode) || size_t(status.st_size) >= room) return 0;
  const int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return 0;
  const ssize_t size = read(file, buffer, room);
  close(file);
  return size == status.st_size ? size : 0;
}

// The file must be new. After a fault there is none.
DEPLOYRT_API size_t deployrt_write_file(const char* path, const char* content, size_t size) {
  const int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) return 0;
  const bool is_whole = write(file, content, size) == ssize_t(size);
  if (close(file) == 0 && is_whole) return 1;
  unlink(path);
  return 0;
}

DEPLOYRT_API size_t deployrt_rename_file(const char* from, const char* to) {
  return std::rename(from, to) == 0;
}
#endif
