// Reads or writes photos' files in one call. Python would hand over the GIL at each system call,
// which takes longer than they do when a dozen threads wait for it. Any fault gives 0, and Python
// then does the same in its own way, which names the cause.

#include <cstddef>
#include <cstring>

#include "deployrt/ops/native.h"

#ifdef _WIN32
static size_t read_file(const char*, char*, size_t) { return 0; }
DEPLOYRT_API size_t deployrt_write_file(const char*, const char*, size_t) { return 0; }
#else
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// Returns its size, if it is a regular file that fits.
static size_t read_file(const char* path, char* buffer, size_t room) {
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
#endif

// Each path ends in a zero. The files lie one after the other, and `ends` says up to where.
DEPLOYRT_API size_t deployrt_read_files(const char* paths, size_t count, char* buffer, size_t room,
                                        size_t* ends) {
  size_t end = 0;
  for (size_t i = 0; i < count; ++i, paths += std::strlen(paths) + 1) {
    ends[i] = end += read_file(paths, buffer + end, room - end);
  }
  return end;
}
