// Copies a large frame into pinned memory on several threads: one core cannot keep PCIe busy.

#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "deployrt/ops/native.h"

namespace {

constexpr size_t kChunk = 128 << 10, kIdle = SIZE_MAX;

// Threads take chunks in order. The caller takes them too, so a late helper delays nothing.
class Copier {
 public:
  void hire(size_t count) {
    working_at_.assign(count + 1, kIdle);
    for (size_t worker = 1; worker <= count; ++worker) {
      helpers_.emplace_back([this, worker] { help(worker); });
    }
  }

  ~Copier() {
    {
      std::lock_guard<std::mutex> lock(mutex_);
      stopping_ = true;
    }
    work_arrived_.notify_all();
    for (std::thread& helper : helpers_) helper.join();
  }

  void begin(char* destination, const char* source, size_t size) {
    {
      std::lock_guard<std::mutex> lock(mutex_);
      destination_ = destination;
      source_ = source;
      size_ = size;
      taken_ = 0;
    }
    work_arrived_.notify_all();
  }

  // Returns once the first `end` bytes are copied. The helpers go on with the rest.
  void reach(size_t end) {
    std::unique_lock<std::mutex> lock(mutex_);
    while (taken_ < std::min(end, size_)) copy_chunk(lock, 0);
    while (*std::min_element(working_at_.begin(), working_at_.end()) < end) {
      lock.unlock();
      std::this_thread::yield();  // For less than a chunk's time, which a sleep would exceed.
      lock.lock();
    }
  }

 private:
  void help(size_t worker) {
    std::unique_lock<std::mutex> lock(mutex_);
    while (!stopping_) {
      if (taken_ < size_) {
        copy_chunk(lock, worker);
      } else {
        work_arrived_.wait(lock);
      }
    }
  }

  void copy_chunk(std::unique_lock<std::mutex>& lock, size_t worker) {
    size_t start = working_at_[worker] = taken_, length = std::min(kChunk, size_ - start);
    taken_ += length;
    lock.unlock();
    std::memcpy(destination_ + start, source_ + start, length);
    lock.lock();
    working_at_[worker] = kIdle;
  }

  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::vector<std::thread> helpers_;
  std::vector<size_t> working_at_;  // Each thread's chunk. The caller is thread 0.
  char* destination_ = nullptr;
  const char* source_ = nullptr;
  size_t size_ = 0, taken_ = 0;
  bool stopping_ = false;
};

}  // namespace

// Null if the system has no threads to spare.
DEPLOYRT_API void* deployrt_copier_create(size_t helpers) {
  try {
    auto copier = std::make_unique<Copier>();
    copier->hire(helpers);
    return copier.release();
  } catch (...) {
    return nullptr;
  }
}

DEPLOYRT_API void deployrt_copier_destroy(void* copier) { delete static_cast<Copier*>(copier); }

// The previous copy must have been reached to its end.
DEPLOYRT_API void deployrt_copier_begin(void* copier, char* to, const char* from, size_t size) {
  static_cast<Copier*>(copier)->begin(to, from, size);
}

DEPLOYRT_API void deployrt_copier_reach(void* copier, size_t end) {
  static_cast<Copier*>(copier)->reach(end);
}
