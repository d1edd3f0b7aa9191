package script

import (
	"errors"
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/flotilla-cache/flotilla/cluster/script/vm"
)

// loadTimeLimit is Redis's limit on a library's body.
const loadTimeLimit = 500 * time.Millisecond

// badName is Redis's complaint about the name of a library or of a function.
const badName = "Library names can only contain letters, numbers, or underscores(_) and must be at least one character long"

// Library is a library of functions. It is immutable, and all Runners may share it.
//
// Its body runs again before each call of one of its functions, so no call sees
// what another left in its variables. The body can reach nothing that varies,
// and so registers the same functions each time.
type Library struct {
	Name   string
	Source string
	// Functions are in the order of their registration.
	Functions []*Function

	program *vm.Program
	// byName holds Functions by their names in lower case.
	byName map[string]*Function
}

// Function is a function of a Library.
type Function struct {
	Name string
	// Description is nil if none was given.
	Description *string
	Flags       Flags

	library *Library
}

// LoadLibrary compiles the source of FUNCTION LOAD and runs its body, to learn
// which functions it registers.
func LoadLibrary(source string) (*Library, error) { return loadLibrary(source, loadTimeLimit) }

func loadLibrary(source string, timeLimit time.Duration) (*Library, error) {
	name, body, err := parseLibraryHeader(source)
	if err != nil {
		return nil, err
	}
	program, err := vm.Compile(body, "@user_function")
	if err != nil {
		return nil, errorf("Error compiling function: %v", err)
	}
	library := &Library{Name: name, Source: source, program: program, byName: map[string]*Function{}}
	failure, err := NewRunner(Options{TimeLimit: timeLimit}).run(job{library: library})
	switch {
	case errors.Is(err, ErrTimeLimit):
		return nil, errorf("Error registering functions: ERR FUNCTION LOAD timeout")
	case errors.Is(err, ErrMemoryLimit):
		return nil, errorf("Error registering functions: ERR FUNCTION LOAD passed the memory limit")
	case err != nil:
		return nil, err
	case failure != nil:
		return nil, errorf("Error registering functions: %s", errorText(failure.Value))
	case len(library.Functions) == 0:
		return nil, errorf("No functions registered")
	}
	return library, nil
}

func parseLibraryHeader(source string) (name, body string, err error) {
	if !strings.HasPrefix(source, "#!") {
		return "", "", errorf("Missing library metadata")
	}
	words, body, _ := cutShebang(source)
	if len(words) == 0 {
		return "", "", errorf("Invalid library metadata")
	}
	named := false
	for _, word := range words[1:] {
		key, value, found := strings.Cut(word, "=")
		if !found || !strings.EqualFold(key, "name") {
			return "", "", errorf("Invalid metadata value given: %s", word)
		}
		if named {
			return "", "", errorf("Invalid metadata value, name argument was given multiple times")
		}
		name, named = value, true
	}
	switch engine := strings.TrimPrefix(words[0], "#!"); {
	case !named:
		return "", "", errorf("Library name was not given")
	case !validName(name):
		return "", "", errorf(badName)
	case !strings.EqualFold(engine, "lua"):
		return "", "", errorf("Engine '%s' not found", engine)
	}
	return name, body, nil
}

func validName(name string) bool {
	return name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == ""
}

func (r *Runner) runLibraryBody(c vm.Call) {
	meta := r.machine.Metatable(r.libraryEnv)
	r.library.Reset(r.functionGlobals)
	meta.RawSetString("__index", r.loadGlobals)
	r.job.loading = true
	c.Invoke(r.job.library.program.Closure(r.libraryEnv))
	r.job.loading = false
	meta.RawSetString("__index", r.functionGlobals)
}

// register is redis.register_function, under the given name.
func (r *Runner) register(c vm.Call, api string) int {
	j := &r.job
	if !j.loading {
		refuse(c, api+" can only be called on FUNCTION LOAD command")
	}
	f, callback := readRegistration(c, api)
	if j.function != nil {
		if f.Name == j.function.Name {
			j.callback = callback
		}
		return 0
	}
	if !validName(f.Name) {
		refuse(c, badName)
	}
	key := strings.ToLower(f.Name)
	if j.library.byName[key] != nil {
		refuse(c, "Function already exists in the library")
	}
	registered := &Function{Name: f.Name, Description: f.Description, Flags: f.Flags, library: j.library}
	j.library.byName[key] = registered
	j.library.Functions = append(j.library.Functions, registered)
	return 0
}

func readRegistration(c vm.Call, api string) (f Function, callback *lua.LFunction) {
	var ok bool
	switch c.Count() {
	case 1:
		table, ok := c.Arg(1).(*lua.LTable)
		if !ok {
			refuse(c, "calling "+api+" with a single argument is only applicable to Lua table (representing named arguments).")
		}
		return readNamedRegistration(c, api, table)
	case 2:
	default:
		refuse(c, "wrong number of arguments to "+api)
	}
	if f.Name, ok = vm.ToString(c.Arg(1)); !ok {
		refuse(c, "first argument to "+api+" must be a string")
	}
	if callback, ok = c.Arg(2).(*lua.LFunction); !ok {
		refuse(c, "second argument to "+api+" must be a function")
	}
	return f, callback
}

func readNamedRegistration(c vm.Call, api string, table *lua.LTable) (f Function, callback *lua.LFunction) {
	named := false
	for key, value := range vm.Fields(table) {
		option, ok := vm.ToString(key)
		if !ok {
			refuse(c, "named argument key given to "+api+" is not a string")
		}
		switch strings.ToLower(option) {
		case "function_name":
			if f.Name, named = vm.ToString(value); !named {
				refuse(c, "function_name argument given to "+api+" must be a string")
			}
		case "description":
			description, ok := vm.ToString(value)
			if !ok {
				refuse(c, "description argument given to "+api+" must be a string")
			}
			f.Description = &description
		case "callback":
			if callback, ok = value.(*lua.LFunction); !ok {
				refuse(c, "callback argument given to "+api+" must be a function")
			}
		case "flags":
			f.Flags = readFlags(c, api, value)
		default:
			refuse(c, "unknown argument given to "+api)
		}
	}
	if !named {
		refuse(c, api+" must get a function name argument")
	}
	if callback == nil {
		refuse(c, api+" must get a callback argument")
	}
	return f, callback
}

func readFlags(c vm.Call, api string, value lua.LValue) (flags Flags) {
	names, ok := value.(*lua.LTable)
	if !ok {
		refuse(c, "flags argument to "+api+" must be a table representing function flags")
	}
	for i := 1; vm.GetInt(names, i) != lua.LNil; i++ {
		name, _ := vm.ToString(vm.GetInt(names, i))
		flag, ok := parseFlag(strings.ToLower(name))
		if !ok {
			refuse(c, "unknown flag given")
		}
		flags |= flag
	}
	return flags
}
