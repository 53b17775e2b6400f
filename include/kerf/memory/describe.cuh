// A layout as a table for people to read. For host code.
#pragma once

#include <cstdio>
#include <kerf/memory/layout.cuh>
#include <string>

namespace kerf {
namespace detail {

/// The compiler's own spelling of `T`, cut from this function's signature.
template <class T>
std::string type_name() {
#if defined(_MSC_VER) && !defined(__clang__)
  const std::string signature = __FUNCSIG__;
  const size_t first = signature.find("type_name<") + sizeof "type_name<" - 1;
  return signature.substr(first, signature.rfind('>') - first);
#else
  const std::string signature = __PRETTY_FUNCTION__;
  const size_t first = signature.find("T = ") + sizeof "T = " - 1;
  return signature.substr(first, smaller(signature.find(';', first), signature.rfind(']')) - first);
#endif
}

/// A region as it would be written, such as "array<float, 16>(256)". A `parameter` of 0 is left out.
template <class T, class... Sizes>
std::string spelled_region(const char* kind, size_t parameter, Sizes... sizes) {
  std::string text =
      kind + ('<' + detail::type_name<T>()) + (parameter > 0 ? ", " + std::to_string(parameter) : "") + ">(";
  ((text += (text.back() == '(' ? "" : ", ") + std::to_string(sizes)), ...);
  return text + ')';
}

template <class T, size_t Alignment>
std::string spelled(const array_shape<T, Alignment>& shape) {
  return detail::spelled_region<T>("array", Alignment > alignof(T) ? Alignment : 0, shape.count);
}

template <class T, size_t Alignment>
std::string spelled(const matrix_shape<T, Alignment>& shape) {
  return detail::spelled_region<T>("matrix", Alignment > alignof(T) ? Alignment : 0, shape.rows, shape.cols,
                                   shape.pitch);
}

template <class T, int Bytes>
std::string spelled(const swizzled_shape<T, Bytes>& shape) {
  return detail::spelled_region<T>("swizzled", Bytes, shape.rows, shape.cols);
}

template <class T>
std::string spelled(const object_shape<T>& /*shape*/) {
  return detail::spelled_region<T>("object", 0);
}

/// Reads an outline, and writes a row for each part.
class layout_table {
 public:
  explicit layout_table(size_t total) : total_(larger<size_t>(total, 1)) {}

  template <class Shape>
  void region(const Shape& shape, size_t offset, part_path path) {
    add_row(path.spelled().text, offset, shape.bytes(), detail::spelled(shape));
    end_ = offset + shape.bytes();
  }

  template <class Parts>
  void branch(const outline_branch& branch, const Parts& read_parts) {
    std::string kind = branch.kind;
    if (kind == "repeat")
      kind += '(' + std::to_string(branch.copies) + "), " + std::to_string(branch.stride) + " apart";
    add_row(depth_ == 0 ? "" : branch.path.spelled().text, branch.offset, branch.bytes, kind);
    end_ = branch.offset;
    ++depth_;
    read_parts();
    --depth_;
    end_ = branch.offset + branch.bytes;
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  static constexpr size_t bar_width = 24;

  void add_row(const char* name, size_t offset, size_t bytes, const std::string& kind) {
    // The bar shows where the part lies in the whole. A part with any bytes gets at least one mark.
    std::string bar(bar_width, '.');
    const size_t first = smaller(offset * bar_width / total_, bar_width - 1);
    const size_t last = smaller(larger((offset + bytes) * bar_width / total_, first + 1), size_t{bar_width});
    if (bytes > 0) bar.replace(first, last - first, last - first, '#');
    char numbers[128];
    std::snprintf(numbers, sizeof numbers, "%-10s %7zu %7zu %7zu  ", name, offset, bytes,
                  offset - smaller(offset, end_));
    text_ += numbers + bar + std::string(2 + (2 * depth_), ' ') + kind + '\n';
  }

  size_t total_;
  size_t end_ = 0;  // of the part before
  size_t depth_ = 0;
  std::string text_ = "region      offset   bytes padding  where                     part\n";
};

}  // namespace detail

/// A table of the layout's parts, nested: each one's name, offset, bytes, the padding before it, and type. Traps and
/// refusals call regions by those names. A repeat shows its first copy.
template <class Layout>
std::string describe(const Layout& layout) {
  detail::require_parts<Layout>();
  if (!layout.valid()) return "not valid: a negative count, a pitch narrower than its rows, or 2 GiB or more\n";
  const detail::size_t total = detail::part_access::extent(layout);
  detail::layout_table table(total);
  detail::part_access::outline(layout, table);
  return table.text() + std::to_string(total) + " bytes" + (detail::is_guarded<Layout> ? " with guards" : "") +
         ", from a start that is aligned to " + std::to_string(layout.alignment()) + '\n';
}

}  // namespace kerf
