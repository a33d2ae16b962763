// Decoded lists to the stored columns of a layout. Lists that do not fit it are declined, and
// Python then finds the record and words the error.
#include "reading.h"

namespace recordloom {
namespace {

struct Declined {};

void expect(bool holds) {
  if (!holds) throw Declined();
}

enum Form { kLeaf, kGroup, kRepeated, kMaybe };

PyObject* field(PyObject* tuple, Py_ssize_t at) {
  require(PyTuple_Check(tuple) && at >= 0 && at < PyTuple_GET_SIZE(tuple),
          "expected a longer tuple");
  return PyTuple_GET_ITEM(tuple, at);
}

int64_t number(PyObject* object) {
  const int64_t value = PyLong_AsLongLong(object);
  if (value == -1 && PyErr_Occurred()) throw PythonError();
  return value;
}

template <typename... Arguments>
Object call(PyObject* function, Arguments... arguments) {
  PyObject* all[] = {arguments...};
  return Object(PyObject_Vectorcall(function, all, sizeof...(arguments), nullptr));
}

// A new vector, filled by `value(at)` in order.
template <typename T, typename Value>
Object filled(npy_intp size, int type, Value value) {
  Object array(PyArray_SimpleNew(1, &size, type));
  T* out = static_cast<T*>(PyArray_DATA(reinterpret_cast<PyArrayObject*>(array.get())));
  for (npy_intp at = 0; at < size; ++at) out[at] = value(at);
  return array;
}

// The offsets of one level of lists.
struct Level {
  Object array;
  Offsets offsets;

  size_t rows() const { return offsets.size - 1; }
  int64_t length(size_t row) const { return offsets[row + 1] - offsets[row]; }
  bool operator==(const Level& other) const {
    return offsets.data == other.offsets.data ||
           std::equal(offsets.begin(), offsets.end(), other.offsets.begin(), other.offsets.end());
  }
};

using Levels = std::vector<Level>;

class Assembler {
 public:
  explicit Assembler(PyObject* decoded) : decoded_(decoded) {}

  // Puts the levels of lists above the node in `levels`, outermost first.
  Object column(PyObject* plan, Levels& levels) {
    const int64_t form = number(field(plan, 0));
    if (form == kLeaf) return leaf(plan, levels);
    if (form == kGroup) return group(field(plan, 1), levels);
    const Object values = column(field(plan, 1), levels);
    expect(!levels.empty());
    const Level level = std::move(levels.back());
    levels.pop_back();
    return form == kMaybe ? maybe(field(plan, 2), values, level) : lists(plan, values, level);
  }

 private:
  Level level_of(Object array) {
    const Offsets offsets = inputs_.integers(array.get());
    require(offsets.size, "expected offsets");
    return {std::move(array), offsets};
  }

  Object group(PyObject* children, Levels& shared) {
    require(PyDict_CheckExact(children), "expected a dict of plans");
    Object columns(PyDict_Copy(children));
    PyObject *name, *child;
    for (Py_ssize_t at = 0; PyDict_Next(children, &at, &name, &child);) {
      Levels levels;
      const Object values = column(child, levels);
      if (PyDict_SetItem(columns.get(), name, values.get())) throw PythonError();
      expect(shared.empty() || levels.empty() || shared == levels);
      if (shared.empty()) shared = std::move(levels);
    }
    return columns;
  }

  static Object maybe(PyObject* make, const Object& values, const Level& level) {
    uint64_t all = 0;
    const Object present = filled<npy_bool>(level.rows(), NPY_BOOL, [&](size_t row) {
      all |= level.length(row);
      return level.length(row) != 0;
    });
    expect(all <= 1);
    return call(make, values.get(), present.get());
  }

  static Object lists(PyObject* plan, const Object& values, const Level& level) {
    PyObject* length = field(plan, 3);
    if (length != Py_None) expect_lengths(level, number(length));
    return call(field(plan, 2), values.get(), level.array.get(), length);
  }

  static void expect_lengths(const Level& level, int64_t length) {
    for (size_t row = 0; row < level.rows(); ++row) expect(level.length(row) == length);
  }

  Object leaf(PyObject* plan, Levels& levels) {
    PyObject* stored = field(decoded_, number(field(plan, 1)));
    const int64_t size = number(field(plan, 2));
    require(size > 0, "expected a size");
    PyObject *shape = field(plan, 3), *convert = field(plan, 4), *above = field(plan, 5);
    if (above != Py_None) {
      find_levels(in_items(level_of(Object::borrow(field(stored, 2))), size), above, levels);
    } else if (PyObject* width = field(stored, 4); width == Py_None || number(width) != size) {
      expect_lengths(level_of(Object::borrow(field(stored, 2))), size);
    }
    Object values = convert == Py_None ? Object::borrow(field(stored, 0))
                                       : call(convert, field(stored, 0), field(stored, 1));
    if (shape == Py_None) return values;
    require(PyArray_Check(values.get()), "expected an array");
    return Object(PyArray_Reshape(reinterpret_cast<PyArrayObject*>(values.get()), shape));
  }

  // Offsets that count a leaf's arrays, from those that count their values.
  Level in_items(Level level, int64_t size) {
    if (size == 1) return level;
    return level_of(filled<int64_t>(level.offsets.size, NPY_INT64, [&](size_t at) {
      expect(level.offsets[at] % size == 0);
      return level.offsets[at] / size;
    }));
  }

  // `ranges` has each record's range of innermost items, and `keys` the row lengths above them.
  void find_levels(Level ranges, PyObject* keys, Levels& levels) {
    require(PyTuple_Check(keys), "expected a tuple of keys");
    for (Py_ssize_t key = PyTuple_GET_SIZE(keys); key--;) {
      PyObject* stored = field(decoded_, number(field(keys, key)));
      const Offsets lengths = inputs_.integers(field(stored, 0));
      const int64_t items = ranges.offsets[ranges.rows()];
      int64_t total = 0;
      Level level = level_of(filled<int64_t>(lengths.size + 1, NPY_INT64, [&](size_t at) {
        const int64_t length = at ? lengths[at - 1] : 0;
        expect(length >= 0 && length <= items - total);
        return total += length;
      }));
      Level outer = level_of(Object::borrow(field(stored, 2)));
      expect(outer.rows() == ranges.rows());
      for (size_t at = 0; at < outer.offsets.size; ++at) {
        const size_t row = outer.offsets[at];
        expect(row <= lengths.size && level.offsets[row] == ranges.offsets[at]);
      }
      levels.insert(levels.begin(), std::move(level));
      ranges = std::move(outer);
    }
    levels.insert(levels.begin(), std::move(ranges));
  }

  PyObject* decoded_;
  Inputs inputs_;
};

}  // namespace

Object assemble(PyObject* arguments) {
  PyObject *plan, *columns;
  unpack(arguments, "OO", &plan, &columns);
  const Object decoded(PySequence_Tuple(columns));
  try {
    Levels levels;
    return Assembler(decoded.get()).column(plan, levels);
  } catch (const Declined&) {
    return Object::none();
  }
}

}  // namespace recordloom
