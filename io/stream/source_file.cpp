#include "shoal/io/stream/source_file.h"

#include <algorithm>

#include "shoal/framework/error.h"
#include "shoal/framework/random.h"
#include "shoal/framework/suggest.h"
#include "shoal/io/file_list.h"
#include "shoal/io/packed_text.h"
#include "shoal/io/parquet/parquet_file.h"
#include "shoal/io/parquet/parquet_rows.h"
#include "shoal/io/stream/readers.h"
#include "shoal/io/stream/text_copier.h"
#include "shoal/io/text_source.h"

namespace shoal {
namespace {

using Kind = SourceFile::Kind;

std::string packed_layout(const RowLayout& layout) {
  // Naming every member makes a new one fail to compile here.
  const auto& [delimiter, preamble, places, width, padded_width, header, warning] = layout;
  std::string packed;
  pack(packed, delimiter);
  pack(packed, warning);
  for (const std::size_t number : {preamble.bytes, static_cast<std::size_t>(preamble.lines), width,
                                   padded_width, header.size(), places.size()}) {
    pack(packed, static_cast<Index>(number));
  }
  for (const std::string& name : header) {
    pack(packed, name);
  }
  for (const std::vector<std::size_t>& sources : places) {
    pack(packed, count_of(sources));
    for (const std::size_t place : sources) {
      pack(packed, static_cast<Index>(place));
    }
  }
  return packed;
}

RowLayout unpack_layout(std::string_view packed) {
  RowLayout layout;
  layout.delimiter = unpack_text(packed);
  layout.warning = unpack_text(packed);
  layout.preamble.bytes = unpack_number(packed);
  layout.preamble.lines = unpack_number(packed);
  layout.width = unpack_number(packed);
  layout.padded_width = unpack_number(packed);
  layout.header.resize(unpack_number(packed));
  layout.places.resize(unpack_number(packed));
  for (std::string& name : layout.header) {
    name = unpack_text(packed);
  }
  for (std::vector<std::size_t>& sources : layout.places) {
    sources.resize(unpack_number(packed));
    for (std::size_t& place : sources) {
      place = unpack_number(packed);
    }
  }
  return layout;
}

// The size of the byte-order mark, if the file stores `head` as it is.
std::optional<Index> plain_offset(const StoredFile& stored, std::string_view head) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  constexpr Index kTellingBytes = 256;
  std::string start(std::min(stored.bytes(), kTellingBytes), '\0');
  stored.read(0, start);
  const Index offset = start.starts_with(kMark) ? count_of(kMark) : 0;
  return head.starts_with(std::string_view(start).substr(offset)) ? std::optional(offset) : std::nullopt;
}

// What one rank finds out for all.
std::string describe(const SourceFile& file, const RowFormat& format) {
  const StoredFile stored(file.path);
  const auto& [bytes, inode, modified, changed] = file.stamp;
  const RandomKey identity = RandomKey(stored.hash_of_sample()).with(bytes).with(inode).with(modified);
  std::string packed;
  pack(packed, bytes);
  pack(packed, static_cast<Index>(identity.bits64(changed)));
  if (is_parquet(file.path)) {
    pack(packed, static_cast<Index>(Kind::parquet));
    pack(packed, ParquetRows(file.path, format).file().groups());
    return packed;
  }
  std::string head(TextRows::kHeadBytes, '\0');
  head.resize(open_text(file.path)->read(head));
  const std::optional<Index> offset = plain_offset(stored, head);
  pack(packed, static_cast<Index>(offset ? Kind::plain : Kind::copied));
  pack(packed, offset.value_or(0));
  return packed + packed_layout(TextRows(printable(file.path), head, format).layout());
}

using Layouts = std::map<std::string_view, std::shared_ptr<const RowLayout>>;

void adopt(std::string_view description, SourceFile& file, Layouts& layouts) {
  require(unpack_number(description) == file.stamp.bytes, "{} is not the same file on all ranks",
          printable(file.path));
  file.identity = static_cast<std::uint64_t>(unpack_number(description));
  file.kind = static_cast<Kind>(unpack_number(description));
  if (file.kind == Kind::parquet) {
    file.groups = unpack_number(description);
    return;
  }
  file.mark_bytes = unpack_number(description);
  file.text_bytes = file.stamp.bytes - file.mark_bytes;
  std::shared_ptr<const RowLayout>& layout = layouts[description];
  if (!layout) {
    layout = std::make_shared<const RowLayout>(unpack_layout(description));
  }
  file.layout = layout;
}

std::vector<SourceFile> find_files(Communicator& ranks, const std::vector<std::string>& patterns) {
  const std::vector<std::string> paths = list_files(ranks, patterns);
  std::vector<SourceFile> files;
  collectively(ranks, [&] {
    for (const std::string& path : paths) {
      files.push_back({path, stamp_of(path)});
    }
  });
  return files;
}

}  // namespace

void SourceFile::require_unchanged() const {
  std::error_code ignored;
  require(std::filesystem::is_regular_file(path, ignored) && stamp_of(path).has_contents_of(stamp),
          "{} has changed since the run began; a run keeps its data", printable(path));
}

SourceFiles open_sources(Readers& readers, const std::vector<std::string>& patterns,
                         const RowFormat& format) {
  std::vector<SourceFile> files = find_files(readers.ranks(), patterns);
  const std::vector<std::string> descriptions =
      readers.share(count_of(files), [&](Index item) { return describe(files[item], format); });
  Index stored_bytes = 0;
  collectively(readers.ranks(), [&] {
    Layouts layouts;
    for (std::size_t item = 0; item < files.size(); ++item) {
      adopt(descriptions[item], files[item], layouts);
      stored_bytes += files[item].stamp.bytes;
    }
  });
  const bool are_small = stored_bytes <= readers.settings().small_bytes;
  make_text_copies(readers, files, are_small);
  collectively(readers.ranks(), [&] {
    for (SourceFile& file : files) {
      if (file.kind == Kind::copied) {
        file.text_bytes = SourceText(file, format).size();
      }
    }
  });
  return {std::move(files), are_small};
}

SourceText::SourceText(const SourceFile& file, const RowFormat& format)
    : file_(file), rows_(printable(file.path), *file.layout, format) {
  if (file.kind == Kind::plain) {
    stored_.emplace(file.path);
  } else if (file.cached_copy.empty()) {
    const auto fetch = [&file](Index offset, std::span<char> buffer) {
      file.held_copy.copy(buffer.data(), buffer.size(), offset);
    };
    copy_.emplace(count_of(file.held_copy), fetch, file.identity);
  } else {
    using_copy([&] {
      stored_.emplace(file.cached_copy);
      const auto fetch = [this](Index offset, std::span<char> buffer) {
        stored_->read(offset, buffer);
      };
      copy_.emplace(stored_->bytes(), fetch, file.identity);
    });
  }
}

void SourceText::using_copy(const std::function<void()>& work) const {
  try {
    work();
  } catch (const InputError& error) {
    file_.require_unchanged();
    std::error_code ignored;
    std::filesystem::remove(file_.cached_copy, ignored);
    fail(
        "the copy of {} in data.cache was lost or damaged ({}); start again or resume, which makes a new one",
        printable(file_.path), error.what());
  }
}

void SourceText::read(Extent bytes, std::string& text) {
  text.resize(bytes.size());
  if (copy_) {
    using_copy([&] { copy_->read(bytes.begin, text); });
  } else {
    stored_->read(file_.mark_bytes + bytes.begin, text);
  }
}

}  // namespace shoal
