// A field's size stands before its content, so all sizes are worked out first, a column at a time.
// Each record is then written in one go, and its checksum taken while it is in the cache.
#include "encode.h"

#include "frames.h"

namespace recordloom {
namespace {

constexpr size_t kLargestRecord = (size_t{1} << 31) - 1;

RECORDLOOM_INLINE size_t field_size(size_t content) { return 1 + varint_size(content) + content; }

RECORDLOOM_INLINE uint8_t* write_header(uint8_t* out, uint32_t number, size_t content) {
  *out = static_cast<uint8_t>(tag_of(number));
  return write_varint(out + 1, content);
}

// Sizes and writes the Feature in each row of one column.
class FeatureWriter {
 public:
  explicit FeatureWriter(const ColumnView& view)
      : view_(view), data_(static_cast<const uint8_t*>(view.values.data)) {
    bounds_ = view.rows.offsets.data;
    if (view.kind == kInt64) {
      varints_ = encode_varints(view.values, view.rows.offsets);
      data_ = varints_.data.data();
      bounds_ = varints_.offsets.data();
    }
  }

  const ColumnView& view() const { return view_; }

  // The content of the row's list if that is a single field, or else nothing.
  RECORDLOOM_INLINE Bytes only_field(size_t row) const {
    if (view_.kind != kBytes) return run(row);
    return bounds_[row + 1] - bounds_[row] == 1 ? string(bounds_[row]) : Bytes();
  }

  RECORDLOOM_INLINE size_t size(size_t row) const {
    return view_.rows.has(row) ? field_size(list_size(row)) : 0;
  }

  // `size` is that of the row.
  RECORDLOOM_INLINE uint8_t* write(uint8_t* out, size_t row, size_t size) const {
    if (!size) return out;
    out = write_header(out, view_.kind, size < 0x80 ? size - 2 : list_size(row));
    if (view_.kind != kBytes) {
      const Bytes packed = run(row);
      if (!packed.size) return out;
      return copy_bytes(write_header(out, 1, packed.size), packed.data, packed.size);
    }
    for (int64_t item = bounds_[row]; item < bounds_[row + 1]; ++item) {
      const Bytes text = string(item);
      out = copy_bytes(write_header(out, 1, text.size), text.data, text.size);
    }
    return out;
  }

 private:
  RECORDLOOM_INLINE Bytes run(size_t row) const {
    const int shift = view_.kind == kFloat ? 2 : 0;
    const size_t start = bounds_[row], stop = bounds_[row + 1];
    return {data_ + (start << shift), (stop - start) << shift};
  }

  RECORDLOOM_INLINE Bytes string(size_t item) const {
    const size_t start = view_.string_offsets[item], stop = view_.string_offsets[item + 1];
    return {data_ + start, stop - start};
  }

  RECORDLOOM_INLINE size_t list_size(size_t row) const {
    if (view_.kind != kBytes) return run(row).size ? field_size(run(row).size) : 0;
    size_t size = 0;
    for (int64_t item = bounds_[row]; item < bounds_[row + 1]; ++item) {
      size += field_size(string(item).size);
    }
    return size;
  }

  ColumnView view_;
  const uint8_t* data_;
  const int64_t* bounds_;
  Pieces varints_;
};

// Most entries hold one field, and are so short that each of their four sizes takes one byte. All
// that stands before the content is then a fixed header plus the content's size in those bytes.
class ShortEntry {
 public:
  ShortEntry(Bytes key, Kind kind) : header_size_(key.size + 10) {
    if (header_size_ > kHeaderRoom) return;
    longest_ = 0x7F + 2 - header_size_;
    uint8_t* out = write_header(header_, 1, header_size_ - 2);
    out = copy_bytes(write_header(out, 1, key.size), key.data, key.size);
    write_header(write_header(write_header(out, 2, 4), kind, 2), 1, 0);
    sizes_[1] = sizes_[header_size_ - 5] = sizes_[header_size_ - 3] = sizes_[header_size_ - 1] = 1;
  }

  bool takes(Bytes content) const { return content.size - 1 < longest_; }
  size_t size(Bytes content) const { return header_size_ + content.size; }

  // May write up to seven bytes past the entry's end.
  RECORDLOOM_INLINE uint8_t* write(uint8_t* out, Bytes content) const {
    const size_t size = header_size_;
    for (size_t at = 0; at < size; at += 8) {
      store(out + at, load<uint64_t>(header_ + at) + content.size * load<uint64_t>(sizes_ + at));
    }
    return copy_bytes(out + size, content.data, content.size);
  }

 private:
  static constexpr size_t kHeaderRoom = 48;

  size_t header_size_, longest_ = 0;
  uint8_t header_[kHeaderRoom] = {}, sizes_[kHeaderRoom] = {};
};

// The context or, with `kIsList`, the feature lists of every record.
template <bool kIsList>
class MapWriter {
 public:
  MapWriter(const std::vector<ColumnView>& views, size_t count) : sizes_(count, 0) {
    columns_.reserve(views.size());
    for (const ColumnView& view : views) {
      const FeatureWriter& column = columns_.emplace_back(view);
      const ShortEntry& entry = short_entries_.emplace_back(view.key, view.kind);
      for (size_t record = 0; record < count; ++record) {
        if (!has(column, record)) continue;
        const Bytes content = kIsList ? Bytes() : column.only_field(record);
        sizes_[record] += entry.takes(content)
                              ? entry.size(content)
                              : field_size(entry_size(column, value_size(column, record)));
      }
    }
  }

  size_t size(size_t record) const { return field_size(sizes_[record]); }

  uint8_t* write(uint8_t* out, size_t record) const {
    out = write_header(out, kIsList ? 2 : 1, sizes_[record]);
    const ShortEntry* entries = short_entries_.data();
    for (const FeatureWriter& column : columns_) {
      const ShortEntry& entry = *entries++;
      if (!has(column, record)) continue;
      if (const Bytes content = kIsList ? Bytes() : column.only_field(record);
          entry.takes(content)) {
        out = entry.write(out, content);
        continue;
      }
      const Bytes key = column.view().key;
      const size_t size = value_size(column, record);
      out = write_header(out, 1, entry_size(column, size));
      out = copy_bytes(write_header(out, 1, key.size), key.data, key.size);
      out = write_header(out, 2, size);
      if constexpr (kIsList) {
        const Offsets steps = column.view().steps.offsets;
        for (int64_t step = steps[record]; step < steps[record + 1]; ++step) {
          const size_t step_size = column.size(step);
          out = column.write(write_header(out, 1, step_size), step, step_size);
        }
      } else {
        out = column.write(out, record, size);
      }
    }
    return out;
  }

 private:
  RECORDLOOM_INLINE static bool has(const FeatureWriter& column, size_t record) {
    return (kIsList ? column.view().steps : column.view().rows).has(record);
  }

  RECORDLOOM_INLINE static size_t entry_size(const FeatureWriter& column, size_t value_size) {
    return field_size(column.view().key.size) + field_size(value_size);
  }

  RECORDLOOM_INLINE static size_t value_size(const FeatureWriter& column, size_t record) {
    if (!kIsList) return column.size(record);
    const Offsets steps = column.view().steps.offsets;
    size_t size = 0;
    for (int64_t step = steps[record]; step < steps[record + 1]; ++step) {
      size += field_size(column.size(step));
    }
    return size;
  }

  std::vector<FeatureWriter> columns_;
  std::vector<ShortEntry> short_entries_;
  std::vector<size_t> sizes_;
};

}  // namespace

Fault encode_examples(const std::vector<ColumnView>& context, const std::vector<ColumnView>* lists,
                      size_t count, bool framed, Pieces& records) {
  const MapWriter<false> features(context, count);
  const MapWriter<true> feature_lists(lists ? *lists : std::vector<ColumnView>(),
                                      lists ? count : 0);
  const size_t overhead = framed ? kFrameOverhead : 0;
  Buffer<int64_t> offsets(count + 1);
  offsets[0] = 0;
  for (size_t row = 0; row < count; ++row) {
    const size_t size = features.size(row) + (lists ? feature_lists.size(row) : 0);
    if (size > kLargestRecord) return {Fault::kTooLarge, row, {}, 0, size};
    offsets[row + 1] = offsets[row] + size + overhead;
  }
  Buffer<uint8_t> data(offsets[count] + 8);  // With room for what a short entry writes too much.
  data.resize(offsets[count]);
  for (size_t row = 0; row < count; ++row) {
    uint8_t* const frame = data.data() + offsets[row];
    uint8_t* const rest = features.write(framed ? frame + kHeaderBytes : frame, row);
    if (lists) feature_lists.write(rest, row);
    if (framed) seal_frame(frame, offsets[row + 1] - offsets[row] - overhead);
  }
  records = {std::move(data), std::move(offsets)};
  return {};
}

}  // namespace recordloom
