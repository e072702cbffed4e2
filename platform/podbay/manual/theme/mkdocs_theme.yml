include_search_page: true
