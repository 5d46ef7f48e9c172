#include <sstream>

#include <wick/kernels/runtime/check.h>
#include <wick/tests/support/results.h>

namespace wick::test {

const std::vector<double>& Results::operator[](const std::string& name) const {
  if (parsed_.empty()) {
    std::istringstream lines(text_);
    for (std::string line; std::getline(lines, line);) {
      const size_t colon = line.rfind(':');
      if (colon == std::string::npos) continue;
      std::vector<double>& values = parsed_[line.substr(0, colon)];
      std::istringstream words(line.substr(colon + 1));
      for (std::string word; words >> word;) values.push_back(std::stod(word));
    }
  }
  const auto found = parsed_.find(name);
  check(found != parsed_.end(), "PyTorch's results lack \"{}\"; run the folder's pytorch_results.py", name);
  return found->second;
}

}  // namespace wick::test
