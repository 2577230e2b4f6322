#include "shoal/io/result_writer.h"

#include <cstring>
#include <optional>

#include "shoal/framework/error.h"
#include "shoal/io/durable_file.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

bool is_signed_number(std::string_view text) {
  char* end = nullptr;
  const std::string whole(text);
  std::strtod(whole.c_str(), &end);
  return text.size() > 1 && (is_digit(text[1]) || text[1] == '.') && end == whole.c_str() + whole.size();
}

bool looks_like_formula(std::string_view text) {
  if (text.starts_with('-') || text.starts_with('+')) {
    return text.size() > 1 && !is_signed_number(text);
  }
  return text.find_first_of("=@\t\r") == 0;
}

class CsvWriter final : public ResultWriter {
 public:
  CsvWriter(const std::filesystem::path& path, const std::vector<ResultColumn>& columns, bool verbatim)
      : columns_(columns), verbatim_(verbatim) {
    if (!path.empty()) {
      file_.emplace(draft_.emplace(path).path());
    }
    for (const ResultColumn& column : columns) {
      add_text(column.name);
      text_ += &column == &columns.back() ? '\n' : ',';
    }
  }

  void add_row(std::span<const std::string> cells) override {
    for (std::size_t c = 0; c < cells.size(); ++c) {
      if (columns_[c].type == ResultColumn::Type::text) {
        add_text(cells[c]);
      } else {
        text_ += cells[c];
      }
      text_ += c + 1 == cells.size() ? '\n' : ',';
    }
    if (text_.size() >= kEnoughText) {
      flush();
    }
  }

  std::vector<std::string> finish() override {
    flush();
    if (draft_) {
      draft_->commit();
    }
    if (guarded_ == 0) {
      return {};
    }
    return {
        fmt::format("{} of the cells, such as {}, got an apostrophe in front so that no spreadsheet runs "
                    "them; --verbatim leaves it out",
                    guarded_, excerpt(first_guarded_))};
  }

 private:
  static constexpr std::size_t kEnoughText = std::size_t{1} << 16U;

  void add_text(std::string_view cell) {
    const bool guards = !verbatim_ && looks_like_formula(cell);
    // A spreadsheet may split at a semicolon or a tab too, and readers drop blanks outside quotes.
    const bool quotes = cell.find_first_of(",;\t\"\r\n") != std::string_view::npos || cell.starts_with(' ') ||
                        cell.ends_with(' ');
    if (guards && guarded_++ == 0) {
      first_guarded_ = cell;
    }
    text_ += quotes ? "\"" : "";
    text_ += guards ? "'" : "";
    for (const char letter : cell) {
      text_.append(letter == '"' ? 2 : 1, letter);
    }
    text_ += quotes ? "\"" : "";
  }

  void flush() {
    if (file_) {
      file_->append(text_);
    } else {
      const bool is_written =
          std::fwrite(text_.data(), 1, text_.size(), stdout) == text_.size() && std::fflush(stdout) == 0;
      ensure(is_written, "cannot write to standard output: {}", std::strerror(errno));
    }
    text_.clear();
  }

  std::vector<ResultColumn> columns_;
  bool verbatim_;
  std::optional<DraftFile> draft_;
  std::optional<AppendFile> file_;
  std::string text_;
  std::int64_t guarded_ = 0;
  std::string first_guarded_;
};

}  // namespace

std::unique_ptr<ResultWriter> open_results(const std::filesystem::path& path,
                                           const std::vector<ResultColumn>& columns, bool verbatim) {
  const std::string ending = lower_case(path.extension().string());
  require(ending != ".gz" && ending != ".xz" && ending != ".zst" && ending != ".bz2" && ending != ".zip",
          "{}: results are not compressed; pipe the standard output instead", path.string());
  if (ending == ".parquet" || ending == ".pq") {
    return open_parquet_results(path, columns);
  }
  return std::make_unique<CsvWriter>(path, columns, verbatim);
}

}  // namespace shoal
