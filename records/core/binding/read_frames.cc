// Records of a local file, by their numbers. Whatever is amiss is left for Python to explain.
#ifdef _WIN32
#include <io.h>
#else
#include <unistd.h>
#endif

#include <cerrno>
#include <cstdio>

#include "../kernels/crc32c.h"
#include "../kernels/frames.h"
#include "reading.h"

namespace recordloom {
namespace {

// As many bytes as can be read in the time that another call takes.
constexpr int64_t kGap = 4 << 10;
// What one call reads is still in the cache when it is checked.
constexpr int64_t kRunBytes = 256 << 10;

struct Frame {
  int64_t start, stop;  // In the file.
  size_t row;

  size_t size() const { return stop - start; }
};

// The descriptor is this read's own, so its position is free to move.
int64_t read_at(int descriptor, int64_t offset, uint8_t* out, size_t size) {
#ifdef _WIN32
  if (_lseeki64(descriptor, offset, SEEK_SET) < 0) return -1;
  return _read(descriptor, out, static_cast<unsigned>(size));
#else
  return pread(descriptor, out, size, offset);
#endif
}

bool fill(int descriptor, int64_t offset, uint8_t* out, size_t size) {
  for (size_t done = 0; done < size;) {
    const size_t wanted = std::min(size - done, size_t{1} << 30);
    const int64_t count = read_at(descriptor, offset + done, out + done, wanted);
    if (count > 0) {
      done += count;
    } else if (!count || errno != EINTR) {
      return false;
    }
  }
  return true;
}

bool is_intact(const uint8_t* frame, size_t payload_size) {
  const uint8_t* payload = frame + kHeaderBytes;
  return load<uint64_t>(frame) == payload_size &&
         masked_crc32c({frame, 8}) == load<uint32_t>(frame + 8) &&
         masked_crc32c({payload, payload_size}) == load<uint32_t>(payload + payload_size);
}

// Puts the frames end to end in `data`, once each, and notes where each row's payload lies.
bool read_all(int descriptor, std::vector<Frame>& frames, Buffer<uint8_t>& data, int64_t* starts,
              int64_t* stops) {
  std::sort(frames.begin(), frames.end(), [](auto& a, auto& b) { return a.start < b.start; });
  const auto repeats = [&](size_t at) { return at && frames[at].start == frames[at - 1].start; };
  size_t total = 0;
  for (size_t at = 0; at < frames.size(); ++at) {
    if (at && (repeats(at) ? frames[at].stop != frames[at - 1].stop
                           : frames[at].start < frames[at - 1].stop)) {
      return false;
    }
    total += repeats(at) ? 0 : frames[at].size();
  }
  data.reserve(total);

  Buffer<uint8_t> scratch;
  for (size_t at = 0, end; at < frames.size();) {
    const int64_t first = frames[at].start;
    bool has_gaps = false;
    for (end = at + 1; end < frames.size(); ++end) {
      const int64_t gap = frames[end].start - frames[end - 1].stop;
      if (!repeats(end) && (gap > kGap || frames[end].stop - first > kRunBytes)) break;
      has_gaps |= gap > 0;
    }
    const size_t run_size = frames[end - 1].stop - first;
    uint8_t* run = has_gaps ? scratch.reserve(run_size) : data.end();
    if (!fill(descriptor, first, run, run_size)) return false;
    for (; at < end; ++at) {
      const Frame& frame = frames[at];
      if (!repeats(at)) {
        uint8_t* place = data.extend(frame.size());
        if (has_gaps) std::memcpy(place, run + (frame.start - first), frame.size());
        if (!is_intact(place, frame.size() - kFrameOverhead)) return false;
      }
      starts[frame.row] = data.size() - frame.size() + kHeaderBytes;
      stops[frame.row] = data.size() - (kFrameOverhead - kHeaderBytes);
    }
  }
  return true;
}

int64_t* integers_in(const Object& array) {
  return static_cast<int64_t*>(PyArray_DATA(reinterpret_cast<PyArrayObject*>(array.get())));
}

}  // namespace

Object read_frames(PyObject* arguments) {
  int descriptor;
  PyObject *index, *wanted;
  unsigned long long largest;
  unpack(arguments, "iOOK", &descriptor, &index, &wanted, &largest);
  Inputs inputs;
  const Offsets offsets = inputs.integers(index), numbers = inputs.integers(wanted);
  npy_intp shape[] = {static_cast<npy_intp>(numbers.size), 3};
  const Object starts(PyArray_SimpleNew(1, shape, NPY_INT64));
  const Object stops(PyArray_SimpleNew(1, shape, NPY_INT64));
  const Object places(PyArray_SimpleNew(2, shape, NPY_INT64));

  std::vector<Frame> frames(numbers.size);
  int64_t* place = integers_in(places);
  for (size_t row = 0; row < numbers.size; ++row) {
    const int64_t number = numbers[row];
    if (number < 0 || static_cast<size_t>(number) + 1 >= offsets.size) return Object::none();
    const Frame& frame = frames[row] = {offsets[number], offsets[number + 1], row};
    if (frame.start < 0 || frame.stop < frame.start || frame.size() < kFrameOverhead ||
        frame.size() - kFrameOverhead > largest) {
      return Object::none();
    }
    *place++ = 0, *place++ = number, *place++ = frame.start;
  }
  Buffer<uint8_t> data;
  int64_t *firsts = integers_in(starts), *lasts = integers_in(stops);
  if (!without_gil([&] { return read_all(descriptor, frames, data, firsts, lasts); })) {
    return Object::none();
  }
  return make_tuple(make_array(std::move(data), NPY_UINT8), starts, stops, places);
}

}  // namespace recordloom
