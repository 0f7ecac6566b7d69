-- Denoises the selected photos with rawburn, and imports each result grouped with its original.
--
-- Copy this file into the `lua` folder of darktable's configuration, and add `require "rawburn"` to `luarc` there.
-- MIT OR Apache-2.0, as rawburn is.

local dt = require "darktable"

local NAME = "rawburn"
local TITLE = "denoise with rawburn"
local IS_WINDOWS = dt.configuration.running_os == "windows"

--- How often the command's progress is read.
local POLL_MILLISECONDS = 250

--- What the user has said of a photo, apart from its tags.
local DESCRIPTIVE = {
  "rating", "red", "yellow", "green", "blue", "purple", "title", "description", "creator", "publisher", "rights",
}

dt.preferences.register(NAME, "program", "string", "rawburn: program",
  "its full path, unless it is on the PATH", "rawburn")
dt.preferences.register(NAME, "options", "string", "rawburn: options",
  'more options for `rawburn denoise`, such as --model rawnind or -o "/photos/clean copies"', "")

--- One word of a command, which the shell leaves as it is.
---@param word string
---@return string
local function quoted(word)
  if not IS_WINDOWS then
    return "'" .. word:gsub("'", [['\'']]) .. "'"
  end
  -- cmd expands a variable even within quotes, and a backslash at the end would take the last quote with it.
  return '"' .. word:gsub('"', ""):gsub("\\+$", "%0%0"):gsub("%%", '"^%%"') .. '"'
end

--- Splits at the spaces that are not within a pair of quotes.
---@param text string
---@return string[]
local function words(text)
  local found, word, at = {}, nil, 1
  while at <= #text do
    local _, inner, after = text:match("^([\"'])(.-)%1()", at)
    local letter = text:sub(at, at)
    if inner or letter:match("%S") then
      word = (word or "") .. (inner or letter)
    else
      found[#found + 1], word = word, nil
    end
    at = after or at + 1
  end
  found[#found + 1] = word
  return found
end

---@param path string
---@return string
local function contents(path)
  local file <close> = io.open(path, "rb")
  return file and file:read("a") or ""
end

--- The text of a JSON string, given what lies between its quotes.
---@param escaped string
---@return string
local function unescaped(escaped)
  local controls = { b = "\b", f = "\f", n = "\n", r = "\r", t = "\t" }
  return (escaped:gsub("\\(.)(%x?%x?%x?%x?)", function(letter, digits)
    return letter == "u" and utf8.char(tonumber(digits, 16)) or (controls[letter] or letter) .. digits
  end))
end

--- The text fields of each file in rawburn's JSON, which has a field on each line.
---@param json string
---@return table<string, string>[]
local function files_in(json)
  local files = {}
  for object in (json:match('\n  "files": %[\n(.-\n)  %]') or ""):gmatch("    {\n(.-\n)    }") do
    local file = {}
    for line in object:gmatch("[^\n]+") do
      local key, text = line:match('^      "([%w_]+)": "(.*)",?$')
      if key then file[key] = unescaped(text) end
    end
    files[#files + 1] = file
  end
  return files
end

--- Runs rawburn once for all the photos, so that its device stays warm. Their names reach it in a file, never through
--- the shell. Gives its JSON, its messages, and whether it was cancelled.
---@param paths string[]
---@return string, string, boolean
local function run(paths)
  local base = string.format("%s/rawburn-%x", dt.configuration.cache_dir, math.random(0))
  local list, report, log, pid = base .. ".list", base .. ".json", base .. ".log", base .. ".pid"
  do
    local file <close> = assert(io.open(list, "wb"))
    assert(file:write(table.concat(paths, "\0"), "\0"))
  end

  local program = dt.preferences.read(NAME, "program", "string")
  local command = { quoted(program ~= "" and program or "rawburn"), "denoise --json --progress --files-from", quoted(list) }
  for _, word in ipairs(words(dt.preferences.read(NAME, "options", "string"))) do
    command[#command + 1] = quoted(word)
  end
  local line = string.format("%s >%s 2>%s", table.concat(command, " "), quoted(report), quoted(log))
  line = IS_WINDOWS and '"' .. line .. '"' or string.format("echo $$ >%s; exec %s", quoted(pid), line)

  local is_running, is_cancelled = true, false
  local job = dt.gui.create_job(TITLE, true, not IS_WINDOWS and function() is_cancelled = true end or nil)
  dt.control.dispatch(function()
    dt.control.execute(line)
    is_running = false
  end)
  local is_told = false
  while is_running do
    dt.control.sleep(POLL_MILLISECONDS)
    for done, total in ("\n" .. contents(log)):gmatch("\n(%d+) of (%d+)%f[\r\n]") do
      job.percent = tonumber(done) / tonumber(total)
    end
    -- One signal only: rawburn then reports what it has finished, and a second would make it leave at once.
    local id = is_running and not is_told and (is_cancelled or dt.control.ending) and contents(pid):match("^(%d+)\n")
    if id then
      is_told = true
      os.execute("kill " .. id)
    end
  end
  job.valid = false

  local json, messages = contents(report), contents(log)
  for _, path in ipairs({ list, report, log, pid }) do os.remove(path) end
  return json, messages, is_cancelled
end

--- The library may know more than the sidecar, or darktable may be set to write none.
---@param original dt_lua_image_t
---@param result dt_lua_image_t
local function describe_alike(original, result)
  for _, field in ipairs(DESCRIPTIVE) do
    if original[field] ~= "" then result[field] = original[field] end
  end
  for _, tag in ipairs(dt.tags.get_tags(original)) do
    if not tag.name:find("^darktable|") then dt.tags.attach(tag, result) end
  end
end

--- The image, unless darktable refuses the file; and whether it is new to the library.
---@param path string
---@return dt_lua_image_t|nil, boolean
local function import(path)
  local known = #dt.database
  local is_imported, image = pcall(dt.database.import, path)
  return is_imported and image or nil, #dt.database > known
end

--- Gives the line that the user is shown.
---@param images dt_lua_image_t[]
---@return string
local function denoise(images)
  local paths, originals = {}, {}
  for _, image in ipairs(images) do
    local path = image.path .. (IS_WINDOWS and "\\" or "/") .. image.filename
    if not originals[path] then
      paths[#paths + 1], originals[path] = path, image
    end
  end
  if #paths == 0 then return "rawburn: no photo is selected" end

  local json, messages, is_cancelled = run(paths)
  local imported, problem = 0, is_cancelled and "cancelled" or ("\n" .. messages):match("\nerror: ([^\r\n]*)")
  for _, file in ipairs(files_in(json)) do
    local original = originals[file.input]
    if original and (file.status == "written" or file.status == "kept") then
      local result, is_new = import(file.output)
      if result then
        if is_new then describe_alike(original, result) end
        if file.status == "written" then result:drop_cache() end
        result:group_with(original)
        imported = imported + 1
      else
        problem = problem or "darktable cannot import " .. file.output
      end
    end
  end
  if json == "" then problem = problem or messages:match("[^\r\n]+") or "it did not finish" end
  if messages ~= "" then dt.print_log(messages) end
  return string.format("rawburn: %d of %d denoised%s", imported, #paths, problem and "; " .. problem or "")
end

--- darktable's messages may be read as markup, so a name's signs are shown by others that look like them.
---@param images dt_lua_image_t[]
local function denoise_and_tell(images)
  local line = denoise(images)
  dt.print_log(line)
  dt.print((line:gsub("[<>&]", { ["<"] = "‹", [">"] = "›", ["&"] = "＆" })))
end

if dt.configuration.has_gui then
  dt.gui.libs.image.register_action(NAME, TITLE, function(_, images) denoise_and_tell(images) end,
    "write a denoised DNG of each selected raw, and group it with its original")
  dt.register_event(NAME, "shortcut", function() denoise_and_tell(dt.gui.action_images) end, TITLE)
end
