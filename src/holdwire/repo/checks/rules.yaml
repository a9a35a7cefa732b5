# What the built-in checks know. The structural rules are tree-sitter queries: `structure.py` says what each
# of their keys means.
origins:
  model:
    expression: '\.(?:completions|messages|responses|ChatCompletion|Completion)\.(?:a?create|parse)\(|\b(?:generate_?[cC]ontent|generateText|generateObject|a?completion|ollama\.chat|Runner\.run\w*|(?:call|ask|query)_?(?:llm|LLM|[mM]odel))\(|(?:llm|[mM]odel|chain|agent|LLM)\.(?:a?invoke|complete|chat)\(|\bllm(?:\.\w+)?\(|\.choices\[0\]\.(?:message|text)|\.output_text\b'
    names: '(?:llm|model|ai|gpt|assistant)_?(?:[oO]utput|[rR]esponse|[rR]eply|[cC]ode)\b'
    decorator: '@(?:\w+\.)*(?:function_)?tool(?:_plain)?\b'
  outside:
    expression: '\b(?:request|req)\.(?:args|form|json|get_json|data|body|query|query_params|params|GET|POST)\b|\b(?:requests|httpx|axios)\.(?:get|post)\(|\b(?:urlopen|fetch|BeautifulSoup|input)\(|\.page_?[cC]ontent\b'
cleaners: '(?:^|\.)(?:sanitize\w*|quote|int|float|len|bool|Number|parseInt|literal_eval|validate\w*)$'
assignments:
  python: |
    (assignment left: (_) @name right: (_) @value)
    (augmented_assignment left: (_) @name right: (_) @value)
    (for_statement left: (_) @name right: (_) @value)
    (decorated_definition (decorator) @decorator (function_definition parameters: (parameters
      [(identifier) @name (typed_parameter . (identifier) @name) (default_parameter name: (_) @name)
       (typed_default_parameter name: (_) @name)])))
  script: |
    (variable_declarator name: (_) @name value: (_) @value)
    (assignment_expression left: (_) @name right: (_) @value)
    (for_in_statement left: (_) @name right: (_) @value)

rules:
  - id: errors.swallowed
    language: python
    needs: 'except[^:]{0,400}+:\s*+(?:#.{0,400}+\s*+){0,20}+(?:pass|\.\.\.|continue)'
    query: |
      ((except_clause (block . [(pass_statement) (continue_statement) (expression_statement (ellipsis))] @fix)) @at
        (#match? @at "^except(\\W*|[^:]*[ (,*](Base)?Exception\\b[^:]*):"))
      ((except_clause (block . [(pass_statement) (expression_statement (ellipsis))] @fix .)) @at
        (#not-match? @at "#")
        (#not-match? @at "^except[ (]*((\\w+\\.)*(ImportError|ModuleNotFoundError|KeyboardInterrupt|CancelledError|GeneratorExit|Stop(Async)?Iteration|File(NotFound|Exists)Error|ProcessLookupError|Empty)\\b[, )]*)+:"))
    message: the error is caught and dropped
    help: handle it, log it or raise it; to ignore one kind on purpose, name it and say why in a comment
    fix: raise
  - id: errors.swallowed
    language: python
    needs: 'suppress\([^)]{0,200}Exception'
    query: |
      ((call function: (_) @name arguments: (argument_list (identifier) @kind)) @at
        (#any-of? @name "suppress" "contextlib.suppress") (#any-of? @kind "Exception" "BaseException"))
    message: every error is caught and dropped
    help: name the kinds of error to ignore

  - &swallowed
    id: errors.swallowed
    language: script
    needs: 'catch\s*\([^)]{0,200}\)\s*\{[\s;]*\}'
    query: |
      ((catch_clause parameter: (identifier) @name body: (_) @fix) @at (#match? @fix "^\\{[\\s;]*\\}$"))
    message: the error is caught and dropped
    help: handle it, log it or throw it
    fix: "{ throw $name; }"
  - <<: *swallowed
    needs: 'catch\s*(?:\(\s*[{\[][^)]{0,200}\)\s*)?\{[\s;]*\}|\.catch\([^{}]{0,60}\{\s*\}\s*\)'
    query: |
      ((catch_clause !parameter body: (_) @body) @at (#match? @body "^\\{[\\s;]*\\}$"))
      ((catch_clause parameter: [(object_pattern) (array_pattern)] body: (_) @body) @at (#match? @body "^\\{[\\s;]*\\}$"))
      ((call_expression function: (member_expression property: (_) @at) arguments: (arguments (_ body: (_) @body)))
        (#eq? @at "catch") (#match? @body "^\\{\\s*\\}$"))
  - <<: *swallowed
    needs: 'catch\s*(?:\([^)]{0,200}\)\s*)?\{\s*/'
    query: |
      ((catch_clause body: (_) @body) @at (#match? @body "^\\{\\s*(//[^\\n]*\\n\\s*|/\\*[^*]*\\*+/\\s*)+\\}$"))
    message: the error is caught and dropped, with only a comment
    severity: warning

  - id: types.unsafe-cast
    language: script
    needs: 'as\s+(?:any|unknown|never)\b'
    query: |
      ((as_expression (_) (predefined_type) @type .) @at (#any-of? @type "any" "never"))
      ((as_expression . (as_expression (_) (predefined_type) @type .)) @at (#eq? @type "unknown"))
    message: the cast switches the type checker off
    help: give the value its real type, or narrow it with a type guard
  - id: types.unsafe-cast
    language: python
    needs: 'cast\(\s*\W?(?:\w+\.)?Any'
    query: |
      ((call function: (_) @name arguments: (argument_list . (_) @type)) @at
        (#match? @name "^(\\w+\\.)?cast$") (#match? @type "^\\W?(\\w+\\.)?Any\\W?$"))
    message: the cast switches the type checker off
    help: give the value its real type, or narrow it with `isinstance`

  # Code that drives a model. The tags are from the OWASP Top 10 for LLM Applications, 2025.
  - &exec
    id: agent.output-executed
    language: python
    needs: 'exec\(|eval\('
    query: |
      ((call function: (identifier) @name arguments: (argument_list . (_) @value)) @at (#any-of? @name "exec" "eval"))
    origin: model
    message: a model's output is run as code
    help: parse it as data and choose from fixed actions, or run it in a sandbox
    tags: ["OWASP-LLM05:2025"]
  - <<: *exec
    language: script
    needs: 'eval\(|Function\(|runIn'
    query: |
      ((call_expression function: (_) @name arguments: (arguments . (_) @value)) @at
        (#match? @name "^(eval|Function|vm\\.runIn\\w+)$"))
      ((new_expression constructor: (_) @name arguments: (_) @value) @at (#eq? @name "Function"))

  - &shell
    id: agent.output-in-shell
    language: python
    needs: 'os\.system|os\.popen|subprocess'
    query: |
      ((call function: (_) @name arguments: (argument_list . (_) @value)) @at
        (#match? @name "^(os\\.(system|popen)|subprocess\\.get(status)?output|asyncio\\.create_subprocess_shell)$"))
      ((call function: (_) @name arguments: (argument_list . (_) @value)) @at
        (#match? @name "^subprocess\\.") (#match? @at "shell\\s*=\\s*True|sh.,\\s*.-l?c|split\\("))
    origin: model
    message: a model's output reaches a shell
    help: run a fixed program with a list of checked arguments, or guard the call with `holdwire.Guard`
    tags: ["OWASP-LLM05:2025", "OWASP-LLM06:2025"]
  - <<: *shell
    language: script
    needs: 'exec(?:Sync|Async)?\('
    query: |
      ((call_expression function: (_) @name arguments: (arguments . (_) @value)) @at
        (#match? @name "^((child_process|cp|shell)\\.)?exec(Sync|Async)?$"))

  - &sql
    id: agent.output-in-sql
    language: python
    needs: '\.execute|read_sql|\.raw\('
    query: |
      ((call function: (attribute attribute: (_) @name) arguments: (argument_list . (_) @value)) @at
        (#match? @name "^(execute(many|script)?|read_sql(_query)?|raw)$"))
    origin: model
    message: a model's output is run as SQL
    help: keep the statement fixed, and pass the model's values as parameters
    tags: ["OWASP-LLM05:2025"]
  - <<: *sql
    language: script
    needs: '\.(?:query|execute|raw|\$\w+RawUnsafe)\('
    query: |
      ((call_expression function: (member_expression property: (_) @name) arguments: (arguments . (_) @value)) @at
        (#match? @name "^(query|execute|raw|.(query|execute)RawUnsafe)$"))

  - &egress
    id: agent.open-egress
    language: python
    needs: 'requests\.|httpx\.|urlopen'
    query: |
      ((call function: (_) @name arguments: (argument_list . (_) @value)) @at
        (#match? @name "^((requests|httpx)\\.(get|post|put|patch|delete|head)|([\\w.]+\\.)?urlopen)$")
        (#not-match? @value "^(url=)?(f?.https?://[\\w.:-]+/|f.\\{[A-Z_]+\\}/|[A-Z_]+ \\+)"))
    origin: model
    unless: '(?i)allow(?:ed|list|_)|whitelist|trusted_?hosts|hostname|netloc'
    message: a model chooses where a request goes, and no allowlist limits that
    help: compare the URL's host with a list of allowed hosts first
    tags: ["OWASP-LLM06:2025", "OWASP-LLM02:2025"]
  - <<: *egress
    language: script
    needs: 'fetch\(|axios'
    query: |
      ((call_expression function: (_) @name arguments: (arguments . (_) @value)) @at
        (#match? @name "^(fetch|axios(\\.(get|post|put|patch|delete))?)$")
        (#not-match? @value "^.(https?://[\\w.:-]+/|.\\{[A-Z_]+\\}/)"))

  - &prompt
    id: agent.spliced-prompt
    language: python
    needs: 'rompt|PROMPT|instructions|["'']role["'']|system\s*='
    query: |
      ((assignment left: (_) @name right: [(string) (concatenated_string) (binary_operator) (parenthesized_expression)] @value @at)
        (#match? @name "(rompt|PROMPT|instructions)$"))
      ((assignment left: (_) @name right: (call function: (attribute attribute: (_) @method)) @value @at)
        (#match? @name "(rompt|PROMPT|instructions)$") (#eq? @method "format"))
      ((keyword_argument name: (_) @name value: [(string) (concatenated_string) (binary_operator)] @value @at)
        (#any-of? @name "prompt" "system" "system_prompt" "instructions"))
      ((dictionary (pair key: (_) @name value: [(string) (concatenated_string) (binary_operator)] @value @at)) @message
        (#match? @name "^.content.$") (#match? @message "role.\\s*:"))
    origin: outside
    message: untrusted text is spliced into a prompt
    help: pass it as a message of its own, or frame it with Holdwire's sanitiser
    tags: ["OWASP-LLM01:2025"]
  - <<: *prompt
    language: script
    needs: 'rompt|PROMPT|instructions|role\s*:|system\s*:'
    query: |
      ((variable_declarator name: (_) @name value: [(template_string) (binary_expression)] @value @at)
        (#match? @name "(rompt|PROMPT|instructions)$"))
      ((object (pair key: (_) @name value: [(template_string) (binary_expression)] @value @at)) @message
        (#any-of? @name "prompt" "system" "instructions" "content") (#match? @message "role|prompt|system|instructions"))

# What each rule finds, for SARIF.
descriptions:
  agent.open-egress: A request to an address that a model chose
  agent.output-executed: A model's output is run as code
  agent.output-in-shell: A model's output is run in a shell
  agent.output-in-sql: A model's output is run as SQL
  agent.spliced-prompt: Untrusted text is spliced into a prompt
  docker.root: A container runs as root
  docker.unpinned: An image has no version
  errors.swallowed: An error is caught and ignored
  gate.too-large: A file is too large to check
  imports.boundary: An import crosses a boundary
  imports.undeclared: An imported package is not declared
  freeze.broken: A frozen file has changed
  lock.broken: A locked file has changed
  secret.hard-coded: A secret is written in a file
  secret.unscanned: A file could not be scanned for secrets
  skill.front-matter: A skill lacks a valid name or description
  spelling.typo: A word is misspelt
  suppression.blind: A check is suppressed with no rule or reason
  suppression.new: A check is newly suppressed
  types.unsafe-cast: A cast defeats the type checker
  workflow.injection: An outsider's text is expanded into a workflow's script

# Empty error handlers in the languages that have no grammar here, by the suffixes of their files.
handlers:
  .java .kt .kts .scala .cs .cc .cpp .cxx .h .hh .hpp .php .swift .dart .vue .svelte .astro:
    'catch(?<!\wcatch)\s*+(?:\([^(){}]{0,200}\)\s*+)?\{[\s;]*+\}'
  .go: 'err != nil \{\s*+\}(?! else)'
  .rb: 'rescue(?<!\Srescue)(?: (?!LoadError)[\w:, ]{0,200}+(?:=> ?\w+)?)?\r?\n\s*+end\b'
  .rs: 'if let Err\(_\w*\) = [^{}\n]{1,200}+\{\s*+\}(?! else)'

# Each directive that switches a check off, and how it names what it silences, if it can.
suppressions:
  '(?:(?:ruff|flake8): ?)?(?i:noqa)': ': ?[A-Z]+\d+(?:[, ]+[A-Z]+\d+)*'
  '(?:type|pyright|ty|zizmor|ruff): ?ignore': ' ?\[[\w, -]+\]'
  'mypy: ?ignore-errors': ''
  'pylint: ?disable(?:-next)?': ' ?= ?(?!all\b)[\w-]+(?:, ?[\w-]+)*'
  'nosec': ' [A-Z]\d+'
  '@ts-(?:ignore|nocheck)': ''
  '@ts-expect-error': '(?=:? \w)'
  'biome-ignore(?:-all|-start)?(?!-end)': ' \w+/\w+/\w+(?:\([^)]*\))?'
  '(?:es|ox)lint-disable(?:-next-line|-line)?': ' [@\w][\w/-]+(?:, ?[@\w/-]+)*'
  'fallow-ignore[\w-]*': ' [\w-]+'
  'tach-ignore': '(?=\()'
  'nolint': ':[\w,]+'
  'NOLINT(?:NEXTLINE|BEGIN)?': '\([\w., -]+\)'
  'pragma warning disable': ' [A-Z]*\d+(?:, ?[A-Z]*\d+)*'
  '!?\[allow(?=\((?:warnings|unused|clippy::all)\))': ''
  'shellcheck disable': '=(?!all\b)[\w,]+'
  'revive:disable(?:-next-line|-line)?': ':[\w,-]+'
  'rubocop: ?(?:disable|todo)': ' \w+/\w+(?:, ?\w+/\w+)*'
  'credo:disable-for-[\w-]+': ' [\w.]+'
  'hadolint (?:global )?ignore': '=[\w,]+'
  '(?:trivy|tfsec):ignore': ':[\w-]+'
  'ast-grep-ignore': ': ?[\w, -]+'

imports:
  queries:
    python: |
      (import_statement name: [(dotted_name) @module (aliased_import name: (_) @module)])
      (import_from_statement module_name: (_) @module
        name: [(dotted_name) @name (aliased_import name: (_) @name)])
      (import_from_statement module_name: (_) @module (wildcard_import))
    script: |
      (import_statement source: (string (string_fragment) @module))
      (export_statement source: (string (string_fragment) @module))
      ((call_expression function: (_) @by arguments: (arguments . (string (string_fragment) @module)))
        (#any-of? @by "require" "import"))
  # Modules whose names do not show in their distribution's.
  distributions: {
    PIL: pillow, cv2: opencv, sklearn: scikit-learn, skimage: scikit-image, bs4: beautifulsoup4,
    Crypto: pycryptodome, fitz: pymupdf, MySQLdb: mysqlclient, bson: pymongo, gridfs: pymongo,
    google: protobuf, pkg_resources: setuptools, mpl_toolkits: matplotlib, _pytest: pytest, gi: pygobject,
    win32api: pywin32, botocore: boto3, rest_framework: djangorestframework, Bio: biopython,
  }
  # Beside the standard library: its newer modules, and what builds or runs the code rather than serves it.
  python: [annotationlib, compression, __main__, _typeshed, setuptools, pytest]
  node: [
    assert, async_hooks, buffer, child_process, cluster, console, constants, crypto, dgram,
    diagnostics_channel, dns, domain, events, fs, http, http2, https, inspector, module, net, os, path,
    perf_hooks, process, punycode, querystring, readline, repl, stream, string_decoder, sys, timers, tls,
    trace_events, tty, url, util, v8, vm, wasi, worker_threads, zlib, bun, vscode,
  ]
  alias-files: [tsconfig.json, tsconfig.base.json, jsconfig.json]
  npm-tables: [dependencies, devDependencies, peerDependencies, optionalDependencies]

spelling:
  skipped: [
    '*.lock', '*-lock.*', go.sum, '*.svg', '*.map', '*.po', '*.pot', '*.csv', '*.tsv', '*.snap', '*.ipynb',
    '*.pem', locale, locales, i18n, translations, 'AUTHORS*', holdwire-repo.yaml,
  ]
  jargon: [asend, athrow, aclose, referer, creat, flate, reenable, unparseable, iterm, statics, wronly]
  # Two of these on a line show another language, whose words are often misspelt English.
  foreign: [
    der, das, und, ist, ein, eine, nicht, mit, von, le, la, les, des, est, une, pour, dans, du, el, los, las,
    para, una, que, por, il, che, di, della, het, een, niet, uma, och,
  ]
