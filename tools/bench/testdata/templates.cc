// A unit with the DWARF of everyday C++: many types, and deep inlining.
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <regex>
#include <unordered_map>
#include <vector>

std::map<std::string, int> count_words(const std::string &text, const std::function<bool(const std::string &)> &keep) {
	std::unordered_map<std::string, std::shared_ptr<int>> seen;
	std::regex word("\\w+");
	std::vector<std::string> words(std::sregex_token_iterator(text.begin(), text.end(), word), {});
	std::stable_sort(words.begin(), words.end());
	std::map<std::string, int> counts;
	for (auto &w : words)
		if (keep(w) && seen.emplace(w, std::make_shared<int>()).second)
			counts[w] = std::count(words.begin(), words.end(), w);
	return counts;
}
