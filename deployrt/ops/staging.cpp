// Copies frames into pinned memory, large ones on several threads: one cannot keep PCIe busy.

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#if defined(__x86_64__) || defined(_M_X64)
#include <emmintrin.h>
#define DEPLOYRT_SSE2
#endif

#include "deployrt/ops/native.h"

namespace {

constexpr size_t kChunk = 64 << 10, kMaxChunks = 1024;

// Writes past the caches where it can, since only the GPU will read these bytes.
void copy_bytes(char* to, const char* from, size_t size) {
#ifdef DEPLOYRT_SSE2
  if (reinterpret_cast<uintptr_t>(to) % 16 == 0) {
    for (; size >= 64; size -= 64, to += 64, from += 64) {
      for (int i = 0; i < 4; ++i) {
        const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from) + i);
        _mm_stream_si128(reinterpret_cast<__m128i*>(to) + i, bytes);
      }
    }
    _mm_sfence();
  }
#endif
  std::memcpy(to, from, size);
}

// A source, and where in the destination it goes. It mirrors the format in staging.py.
struct Piece {
  size_t offset;
  const char* source;
  size_t size;
};

// Threads take chunks in order. The caller takes them too, so a late helper delays nothing.
// Chunks are numbered on from copy to copy, so none can take a chunk of an earlier copy.
class Copier {
 public:
  void hire(size_t count) {
    for (size_t i = 0; i < count; ++i) helpers_.emplace_back([this] { help(); });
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
    whole_ = {0, source, size};
    begin(destination, &whole_, 1);
  }

  // The pieces are in order, and must last until the copy is reached to its end.
  void begin(char* destination, const Piece* pieces, size_t count) {
    const size_t size = pieces[count - 1].offset + pieces[count - 1].size;
    destination_ = destination;
    pieces_ = pieces;
    pieces_end_ = pieces + count;
    size_ = size;
    chunk_ = (size / kMaxChunks / kChunk + 1) * kChunk;
    first_ = finished_ = end_;
    {
      std::lock_guard<std::mutex> lock(mutex_);
      end_ = first_ + chunks_in(size);
    }
    work_arrived_.notify_all();
  }

  // Returns once the first `end` bytes are copied. The helpers go on with the rest.
  void reach(size_t end) {
    const uint64_t last = first_ + chunks_in(std::min(end, size_));
    while (finished_ < last) {
      if (done_[finished_ % kMaxChunks] == finished_ + 1) {
        ++finished_;
      } else if (!copy_chunk()) {
        std::this_thread::yield();  // For less than a chunk's time, which a sleep would exceed.
      }
    }
  }

 private:
  size_t chunks_in(size_t size) const { return (size + chunk_ - 1) / chunk_; }

  void help() {
    std::unique_lock<std::mutex> lock(mutex_);
    while (!stopping_) {
      if (next_ < end_) {
        lock.unlock();
        while (copy_chunk()) continue;
        lock.lock();
      } else {
        work_arrived_.wait(lock);
      }
    }
  }

  bool copy_chunk() {
    uint64_t chunk = next_;
    do {
      if (chunk >= end_) return false;
    } while (!next_.compare_exchange_weak(chunk, chunk + 1));
    const size_t start = (chunk - first_) * chunk_;
    for (const Piece* piece = pieces_; piece != pieces_end_; ++piece) {
      const size_t from = std::max(start, piece->offset);
      const size_t to = std::min(start + chunk_, piece->offset + piece->size);
      if (from < to) {
        copy_bytes(destination_ + from, piece->source + (from - piece->offset), to - from);
      }
    }
    done_[chunk % kMaxChunks] = chunk + 1;
    return true;
  }

  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::vector<std::thread> helpers_;
  bool stopping_ = false;

  std::atomic<uint64_t> next_{0}, end_{0};
  std::atomic<uint64_t> done_[kMaxChunks] = {};  // A slot holds its last finished chunk, plus one.
  uint64_t first_ = 0, finished_ = 0;  // All chunks before `finished_` are done.
  char* destination_ = nullptr;
  Piece whole_ = {};
  const Piece *pieces_ = nullptr, *pieces_end_ = nullptr;
  size_t size_ = 0, chunk_ = kChunk;
};

}  // namespace

DEPLOYRT_API void deployrt_copy(char* to, const char* from, size_t size) {
  copy_bytes(to, from, size);
}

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

// Copies at least one piece, and returns when all are in place.
DEPLOYRT_API void deployrt_copier_gather(void* copier, char* to, const void* pieces, size_t count) {
  static_cast<Copier*>(copier)->begin(to, static_cast<const Piece*>(pieces), count);
  static_cast<Copier*>(copier)->reach(SIZE_MAX);
}
