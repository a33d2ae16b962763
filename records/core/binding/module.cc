// The kernels as Python functions. `_native.pyi` says what each does. The kernels trust offsets, so
// those are checked here.
#define RECORDLOOM_IMPORTS_NUMPY
#include <map>

#include "../kernels/crc32c.h"
#include "../kernels/decode.h"
#include "../kernels/encode.h"
#include "../kernels/key_hash.h"
#include "../kernels/padding.h"
#include "../kernels/png_rows.h"
#include "../kernels/resample.h"
#include "column_builder.h"
#include "python.h"
#include "reading.h"

namespace recordloom {
namespace {

Records as_records(Inputs& inputs, PyObject* data, PyObject* starts, PyObject* stops) {
  const Records records{inputs.bytes(data), inputs.integers(starts), inputs.integers(stops)};
  require(records.starts.size == records.stops.size, "expected a stop for each start");
  bool is_inside = true;
  for (size_t at = 0; at < records.size(); ++at) {
    const uint64_t start = records.starts[at], stop = records.stops[at];
    is_inside &= start <= stop && stop <= records.data.size;
  }
  require(is_inside, "a range lies outside its buffer");
  return records;
}

Offsets as_offsets(Inputs& inputs, PyObject* object, size_t items) {
  const Offsets offsets = inputs.integers(object);
  require(offsets.size && offsets[0] >= 0 && std::is_sorted(offsets.begin(), offsets.end()) &&
              static_cast<size_t>(offsets[offsets.size - 1]) <= items,
          "offsets must ascend, and lie inside what they cut");
  return offsets;
}

Kind as_kind(long number) {
  if (number == -1 && PyErr_Occurred()) throw PythonError();
  require(number >= kBytes && number <= kInt64, "expected a kind of list");
  return static_cast<Kind>(number);
}

Object make_pieces(Pieces&& pieces) {
  return make_tuple(make_array(std::move(pieces.data), NPY_UINT8),
                    make_array(std::move(pieces.offsets), NPY_INT64));
}

Object make_fault(const Fault& fault) {
  if (!fault) return Object::none();
  return make_tuple(make_int(fault.code), make_int(fault.row), make_text(fault.key),
                    make_int(fault.expected), make_int(fault.found));
}

// Encoding.

RowsView as_rows(Inputs& inputs, PyObject* offsets, PyObject* present, size_t items) {
  RowsView rows{as_offsets(inputs, offsets, items)};
  if (present != Py_None) {
    const Bytes flags = inputs.span<uint8_t>(present, NPY_BOOL);
    require(flags.size + 1 == rows.offsets.size, "expected a flag for each row");
    rows.present = flags.data;
  }
  return rows;
}

ColumnView as_column(Inputs& inputs, PyObject* fields, bool is_list, size_t count) {
  PyObject *key, *values, *strings, *offsets, *present, *steps = Py_None, *has_steps = Py_None;
  long kind;
  unpack(fields, "UlOOOO|OO", &key, &kind, &values, &strings, &offsets, &present, &steps,
         &has_steps);
  ColumnView column;
  column.key = utf8_of(key);
  column.kind = as_kind(kind);
  const int type = kind == kBytes ? NPY_UINT8 : kind == kFloat ? NPY_FLOAT32 : NPY_NOTYPE;
  PyArrayObject* array = inputs.array(values, type);
  // NumPy takes any byte but 0 for True, and Pillow's masks hold 255. The cast makes it 1.
  if (PyArray_ISBOOL(array)) array = inputs.array(values, NPY_UINT8);
  require(kind != kInt64 || PyArray_ISINTEGER(array), "expected integers");
  column.values = {PyArray_DATA(array), static_cast<size_t>(PyArray_ITEMSIZE(array)),
                   PyArray_ISSIGNED(array)};
  size_t items = PyArray_DIM(array, 0);
  if (kind == kBytes) {
    column.string_offsets = as_offsets(inputs, strings, items);
    items = column.string_offsets.size - 1;
  }
  column.rows = as_rows(inputs, offsets, present, items);
  if (is_list) column.steps = as_rows(inputs, steps, has_steps, column.rows.offsets.size - 1);
  require((is_list ? column.steps : column.rows).offsets.size == count + 1,
          "expected a row for each record");
  return column;
}

std::vector<ColumnView> as_columns(Inputs& inputs, PyObject* list, bool is_list, size_t count) {
  PyObject* items = inputs.keep(Object(PySequence_Tuple(list)));
  std::vector<ColumnView> columns;
  for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(items); ++at) {
    columns.push_back(as_column(inputs, PyTuple_GET_ITEM(items, at), is_list, count));
  }
  return columns;
}

Object encode(PyObject* arguments) {
  PyObject *context, *lists;
  Py_ssize_t count;
  int framed;
  unpack(arguments, "OOnp", &context, &lists, &count, &framed);
  require(count >= 0, "expected a count");
  Inputs inputs;
  const auto features = as_columns(inputs, context, false, count);
  std::vector<ColumnView> feature_lists;
  if (lists != Py_None) feature_lists = as_columns(inputs, lists, true, count);
  Pieces records;
  const Fault fault = without_gil([&] {
    const auto* given = lists == Py_None ? nullptr : &feature_lists;
    return encode_examples(features, given, count, framed, records);
  });
  return make_tuple(make_pieces(std::move(records)), make_fault(fault));
}

// Decoding.

size_t declare(Inputs& inputs, PyObject* kinds, Map& map) {
  require(PyDict_Check(kinds), "expected a dict of kinds");
  PyObject* own = inputs.keep(Object(PyDict_Copy(kinds)));
  map.columns.reserve(PyDict_GET_SIZE(own));
  PyObject *key, *kind;
  for (Py_ssize_t at = 0; PyDict_Next(own, &at, &key, &kind);) {
    map.add(utf8_of(key), as_kind(PyLong_AsLong(kind)));
  }
  return map.columns.size();
}

class ColumnExporter {
 public:
  Object columns(Map& map, size_t count, bool is_list) {
    Object list(PyList_New(0));
    for (size_t at = 0; at < count; ++at) {
      KeyColumn& key = map.columns[at];
      const Object rows = column(key.column);
      append(list, is_list ? make_tuple(rows, offsets(key.steps), present(key.steps)) : rows);
    }
    return list;
  }

 private:
  Object column(Column& column) {
    RowIndex& index = column.index;
    const Kind kind = column.kind;
    const int type = kind == kBytes ? NPY_UINT8 : kind == kFloat ? NPY_FLOAT32 : NPY_INT64;
    const size_t item_size = kind == kBytes ? 1 : kind == kFloat ? 4 : 8;
    const Object width = index.is_even() && index.rows() ? make_int(index.width()) : Object::none();
    const Object strings =
        kind == kBytes ? make_array(std::move(column.string_stops), NPY_INT64) : Object::none();
    return make_tuple(make_array(std::move(column.values), type, item_size), strings,
                      offsets(index), present(index), width);
  }

  // Columns of equal rows share their offsets.
  Object offsets(RowIndex& index) {
    if (!index.is_even()) return make_array(std::move(index.offsets), NPY_INT64);
    Object& shared = even_[{index.rows(), index.width()}];
    if (!shared.get()) {
      Buffer<int64_t> offsets(index.rows() + 1);
      for (size_t row = 0; row < offsets.size(); ++row) offsets[row] = row * index.width();
      shared = make_array(std::move(offsets), NPY_INT64);
    }
    return shared;
  }

  static Object present(RowIndex& index) {
    const Bytes flags = index.present.view();
    if (std::find(flags.begin(), flags.end(), 0) == flags.end()) return Object::none();
    return make_array(std::move(index.present), NPY_BOOL);
  }

  std::map<std::pair<size_t, size_t>, Object> even_;
};

Object decode(PyObject* arguments) {
  PyObject *data, *starts, *stops, *context, *lists;
  int strict;
  Py_ssize_t most_keys;
  unpack(arguments, "OOOOOpn", &data, &starts, &stops, &context, &lists, &strict, &most_keys);
  Inputs inputs;
  const Records records = as_records(inputs, data, starts, stops);
  const DecodeOptions options{lists != Py_None, !!strict, !!strict, static_cast<size_t>(most_keys)};
  Decoded decoded;
  const size_t features = declare(inputs, context, decoded.context);
  const size_t feature_lists = options.with_lists ? declare(inputs, lists, decoded.lists) : 0;
  without_gil([&] { decode_examples(records, options, decoded); });

  Object unusual(PyList_New(0));
  for (const int64_t row : decoded.rows_with_unknown_fields) append(unusual, make_int(row));
  ColumnExporter exporter;
  return make_tuple(exporter.columns(decoded.context, decoded.fault ? 0 : features, false),
                    exporter.columns(decoded.lists, decoded.fault ? 0 : feature_lists, true),
                    unusual, make_fault(decoded.fault));
}

Object make_kinds(const Map& map) {
  Object kinds(PyDict_New());
  for (size_t at = 0; at < map.columns.size(); ++at) {
    const Object key = make_text(map.keys[at]), kind = make_int(map.columns[at].first_kind);
    if (PyDict_SetItem(kinds.get(), key.get(), kind.get())) throw PythonError();
  }
  return kinds;
}

Object find_keys(PyObject* arguments) {
  PyObject *data, *starts, *stops;
  int with_lists;
  Py_ssize_t most_keys;
  unpack(arguments, "OOOpn", &data, &starts, &stops, &with_lists, &most_keys);
  Inputs inputs;
  const Records records = as_records(inputs, data, starts, stops);
  const DecodeOptions options{!!with_lists, true, false, static_cast<size_t>(most_keys)};
  Decoded decoded;
  without_gil([&] { decode_examples(records, options, decoded); });
  return make_tuple(make_kinds(decoded.context), make_kinds(decoded.lists),
                    make_int(decoded.entries), make_fault(decoded.fault));
}

Object make_strings(PyObject* arguments) {
  PyObject *data, *bounds, *dtype;
  int as_text;
  unpack(arguments, "OOO!p", &data, &bounds, &PyArrayDescr_Type, &dtype, &as_text);
  auto* descriptor = reinterpret_cast<PyArray_Descr*>(dtype);
  require(descriptor->type_num == NPY_OBJECT, "expected a dtype of objects");
  Inputs inputs;
  const Bytes bytes = inputs.bytes(data);
  const Offsets offsets = as_offsets(inputs, bounds, bytes.size);
  npy_intp count = offsets.size - 1;
  Py_INCREF(dtype);
  const Object strings(PyArray_SimpleNewFromDescr(1, &count, descriptor));
  auto* items =
      static_cast<PyObject**>(PyArray_DATA(reinterpret_cast<PyArrayObject*>(strings.get())));
  Object first_bad = Object::none();
  for (npy_intp at = 0; at < count; ++at) {
    const char* start = reinterpret_cast<const char*>(bytes.data) + offsets[at];
    const Py_ssize_t size = offsets[at + 1] - offsets[at];
    PyObject* item = as_text ? PyUnicode_DecodeUTF8(start, size, nullptr) : nullptr;
    if (as_text && !item) {
      if (!PyErr_ExceptionMatches(PyExc_UnicodeDecodeError)) throw PythonError();
      PyErr_Clear();
      if (first_bad.get() == Py_None) first_bad = make_int(at);
    }
    Py_XSETREF(items[at], Object(item ? item : PyBytes_FromStringAndSize(start, size)).release());
  }
  return make_tuple(strings, first_bad);
}

// Frames, keys and plain copies.

Object join(PyObject* arguments) {
  PyObject *data, *starts, *stops;
  int framed;
  unpack(arguments, "OOOp", &data, &starts, &stops, &framed);
  Inputs inputs;
  const Records records = as_records(inputs, data, starts, stops);
  return make_pieces(without_gil([&] { return join_records(records, framed); }));
}

Object scan(PyObject* arguments) {
  PyObject* data;
  unsigned long long largest;
  unpack(arguments, "OK", &data, &largest);
  Inputs inputs;
  const Bytes bytes = inputs.bytes(data);
  return make_array(without_gil([&] { return scan_frames(bytes, largest); }), NPY_INT64);
}

Object headers(PyObject* arguments) {
  PyObject* data;
  unpack(arguments, "O", &data);
  Inputs inputs;
  const Bytes bytes = inputs.bytes(data);
  return make_array(without_gil([&] { return find_headers(bytes); }), NPY_INT64);
}

Object hash_strings(PyObject* arguments) {
  PyObject *salt, *data, *starts, *stops;
  unpack(arguments, "UOOO", &salt, &data, &starts, &stops);
  Inputs inputs;
  const Records keys = as_records(inputs, data, starts, stops);
  const Bytes prefix = utf8_of(salt);
  return make_array(without_gil([&] { return hash_keys(prefix, keys); }), NPY_UINT64);
}

Object hash_integers(PyObject* arguments) {
  PyObject *salt, *numbers;
  unpack(arguments, "UO", &salt, &numbers);
  Inputs inputs;
  const Offsets keys = inputs.integers(numbers);
  const Bytes prefix = utf8_of(salt);
  return make_array(without_gil([&] { return hash_keys(prefix, keys); }), NPY_UINT64);
}

Object spread(PyObject* arguments) {
  PyObject *values, *bounds, *starts;
  PyArrayObject* dense;
  Py_ssize_t item_size;
  unpack(arguments, "OOOnO!", &values, &bounds, &starts, &item_size, &PyArray_Type, &dense);
  require(PyArray_ISCARRAY(dense) && PyArray_TYPE(dense) == NPY_UINT8, "expected writable bytes");
  Inputs inputs;
  const Bytes bytes = inputs.bytes(values);
  const Offsets rows = inputs.integers(bounds), places = inputs.integers(starts);
  require(rows.size == places.size + 1 && item_size >= 0, "expected a place for each row");
  const Span<uint8_t> out{static_cast<uint8_t*>(PyArray_DATA(dense)),
                          static_cast<size_t>(PyArray_NBYTES(dense))};
  require(without_gil([&] { return spread_rows(bytes, rows, places, item_size, out); }),
          "a row lies outside its buffer");
  return Object::none();
}

Object unfilter(PyObject* arguments) {
  PyObject* data;
  PyArrayObject* rows;
  Py_ssize_t row_size, step;
  unpack(arguments, "OnnO!", &data, &row_size, &step, &PyArray_Type, &rows);
  require(PyArray_ISCARRAY(rows) && PyArray_TYPE(rows) == NPY_UINT8, "expected writable bytes");
  Inputs inputs;
  const Bytes lines = inputs.bytes(data);
  const Span<uint8_t> out{static_cast<uint8_t*>(PyArray_DATA(rows)),
                          static_cast<size_t>(PyArray_NBYTES(rows))};
  return Object(
      PyBool_FromLong(without_gil([&] { return unfilter_png(lines, row_size, step, out); })));
}

Object resample(PyObject* arguments) {
  PyArrayObject *pixels, *out;
  Sampling down, across;
  unpack(arguments, "O!(dd)(dd)O!", &PyArray_Type, &pixels, &down.start, &across.start, &down.step,
         &across.step, &PyArray_Type, &out);
  const int type = PyArray_TYPE(pixels);
  require(PyArray_ISCARRAY_RO(pixels) && PyArray_ISCARRAY(out) && PyArray_TYPE(out) == type &&
              PyArray_NDIM(pixels) == 3 && PyArray_NDIM(out) == 3,
          "expected two contiguous pictures of one dtype");
  const npy_intp *from = PyArray_DIMS(pixels), *to = PyArray_DIMS(out);
  down.size = from[0], across.size = from[1], down.made = to[0], across.made = to[1];
  require(from[2] > 0 && from[2] == to[2], "expected the same channels");
  require(down.is_valid() && across.is_valid(), "expected centres inside the picture");
  require(type == NPY_UINT8 || type == NPY_UINT16 || type == NPY_FLOAT32,
          "expected uint8, uint16 or float32");
  const void* source = PyArray_DATA(pixels);
  void* target = PyArray_DATA(out);
  const auto run = [&, channels = from[2]](auto sample) {
    using T = decltype(sample);
    resample_pixels(static_cast<const T*>(source), channels, down, across, static_cast<T*>(target));
  };
  without_gil([&] {
    type == NPY_UINT8 ? run(uint8_t()) : type == NPY_UINT16 ? run(uint16_t()) : run(float());
  });
  return Object::none();
}

Object empty(PyObject* arguments) {
  Py_ssize_t size;
  unpack(arguments, "n", &size);
  require(size >= 0, "expected a size");
  return make_array(Buffer<uint8_t>(size), NPY_UINT8);
}

template <Object (*kFunction)(PyObject*)>
constexpr PyMethodDef function(const char* name) {
  const PyCFunction call = [](PyObject*, PyObject* arguments) {
    return guarded([&] { return kFunction(arguments); });
  };
  return {name, call, METH_VARARGS, nullptr};
}

PyMethodDef functions[] = {
    function<encode>("encode"),
    function<decode>("decode"),
    function<find_keys>("find_keys"),
    function<make_strings>("make_strings"),
    function<join>("join_ranges"),
    function<scan>("scan_frames"),
    function<read_frames>("read_frames"),
    function<assemble>("assemble"),
    function<split_rows>("split_rows"),
    function<headers>("find_headers"),
    function<hash_strings>("hash_strings"),
    function<hash_integers>("hash_integers"),
    function<spread>("spread_rows"),
    function<unfilter>("unfilter_png"),
    function<resample>("resample_pixels"),
    function<empty>("empty_bytes"),
    {},
};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_native", nullptr, -1, functions, nullptr, nullptr, nullptr, nullptr};

}  // namespace
}  // namespace recordloom

PyMODINIT_FUNC PyInit__native() {
  using namespace recordloom;
  if (PyArray_ImportNumPyAPI() < 0) return nullptr;
  return guarded([] {
    const Object module(PyModule_Create(&definition));
    if (PyModule_AddObjectRef(module.get(), "ColumnBuilder", column_builder_type().get())) {
      throw PythonError();
    }
    return module;
  });
}
